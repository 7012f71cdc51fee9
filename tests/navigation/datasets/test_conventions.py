"""Clocks, axes and quaternion orders are inferred from the poses, or the import asks for a flag."""

import json
from pathlib import Path

import numpy as np
import pytest
from drives import EPOCH, FRD, NED, OPTICAL, ROS, drive, write_poses, write_rows

import wayword
from wayword.navigation.datasets import routes
from wayword.navigation.logs.routes.recordings import open_routes
from wayword.navigation.logs.routes.settings import ImportSettings

TURN = drive("left turn")  # 12 m east in 24 s, and then 8 m north in 16 s.
EUROC = np.array([[0, 0, 1], [0, -1, 0], [1, 0, 0]])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(routes, "draw_graph", lambda *_: None)


def write_instructions(rows):
    Path("said.csv").write_text("\n".join(["start,end,instruction", *(f"{r},go" for r in rows)]))
    return Path("said.csv")


def read(path, times=("0,",), **settings):
    instructions = None if path.suffix == ".csv" else write_instructions(times)
    with open_routes(path, ImportSettings(instructions=instructions, **settings)) as found:
        return found


def assert_refused(message, *arguments, **settings):
    with pytest.raises(wayword.InputError, match=message):
        read(*arguments, **settings)


def tum(truth, world=ROS, body=ROS, stamps=None, w_first=False, **layout):
    position, turns = truth.poses(world, body)
    stamps = EPOCH + truth.time if stamps is None else stamps
    return write_rows(
        Path("t.txt"), stamps, position, turns.as_quat(scalar_first=w_first), **layout
    )


def bag(truth, world=ROS, body=ROS, stamps=None, name="b.bag", **more):
    position, turns = truth.poses(world, body)
    stamps = EPOCH + truth.time if stamps is None else stamps
    return write_poses(Path(name), stamps, position, turns.as_quat(), **more)


def table(position, **columns):
    cells = [*position.T, *(np.resize(values, len(position)) for values in columns.values())]
    rows = (",".join(map(str, [1, "go", *row])) for row in zip(*cells, strict=True))
    Path("t.csv").write_text("\n".join([",".join(["episode,instruction,x,y,z", *columns]), *rows]))
    return Path("t.csv")


def assert_matches(found, truth, turned=0):
    """The poses are the true ones, in a frame that is `turned` to the left by some degrees."""
    x, y, z = truth.position.T
    level = (x + 1j * y) * np.exp(1j * np.radians(turned))
    assert found.position == pytest.approx(np.c_[level.real, level.imag, z], abs=1e-6)
    if not np.isnan(found.heading).all():
        off = np.pi / 2 - found.heading - truth.yaw - np.radians(turned)
        assert np.cos(off) == pytest.approx(1)


def ends(found):
    return [found.position[found.episode == n][[0, -1], :2].tolist() for n in set(found.episode)]


@pytest.mark.parametrize("shape", ["diagonal", "left turn", "there and back", "stairs", "lift"])
def test_the_order_of_quaternions_is_found(shape):
    truth = drive(shape, 0.08)
    stamps = (EPOCH + truth.time) * 1e9
    for w_first in False, True:
        assert_matches(read(tum(truth, stamps=stamps, w_first=w_first)), truth)
    assert_matches(read(tum(truth, OPTICAL, OPTICAL, stamps), up="-y"), truth, turned=90)
    assert_matches(read(tum(truth, ROS, EUROC, stamps, w_first=True, separator=",")), truth)


def test_the_travel_overrules_a_format_and_a_flag_overrules_both():
    assert_matches(read(tum(TURN, w_first=True)), TURN)
    forced = read(tum(TURN), quaternion="wxyz", up="z", forward="x")
    assert np.degrees(forced.heading) == pytest.approx(-90)
    straight = drive("diagonal", 0.05)
    assert_refused("--quaternion wxyz.*--quaternion xyzw", tum(straight, w_first=True))
    header = "timestamp x y z orientation.w orientation.x orientation.y orientation.z"
    assert_matches(read(tum(straight, w_first=True, header=header)), straight)
    position, turns = TURN.poses()
    swapped = TURN.time, position[:, [1, 0, 2]], turns.as_quat()
    assert_matches(
        read(write_rows(Path("t.txt"), *swapped, header="# t ty tx tz qx qy qz qw")), TURN
    )


@pytest.mark.parametrize(
    ("frames", "child", "world", "body", "turned"),
    [
        ("odom_ned", "base_link_frd", NED, FRD, 0),
        ("odom_ned", "base_link", NED, ROS, 0),
        ("/uav1/localNED", None, NED, FRD, 0),
        ("camera_optical_frame", None, OPTICAL, OPTICAL, 90),
        ("map", "base_link_frd", ROS, FRD, 0),
    ],
)
def test_a_frames_name_says_which_way_is_up(frames, child, world, body, turned):
    assert_matches(read(bag(TURN, world, body, frames=frames, child=child)), TURN, turned)


def test_z_down_needs_a_flag_unless_a_frames_name_says_so(cli):
    assert_refused("upside down; give --up z .*--up -z", bag(TURN, NED, ROS, frames="odom"))
    assert_refused(
        "suggests that z is down", tum(TURN, NED, FRD, header="# t north east down qx qy qz qw")
    )
    command = "data", "import", tum(TURN, NED, FRD), "--instructions", write_instructions(["0,"])
    assert cli(*command, "--up", "-z", "--out", "lab").code == 0
    log = wayword.read_log("lab/log.parquet")
    assert log.graph.position[log.paths.end[0]] == pytest.approx([12, 8, 0], abs=0.3)
    px4 = {"position": TURN.position @ NED.T, "heading": np.pi / 2 - TURN.yaw}
    assert_matches(read(table(**px4), up="-z"), TURN)
    assert_matches(read(table(**px4, frame_id="odom_ned")), TURN)


@pytest.mark.parametrize(
    "corners",
    [
        "narrow loop",
        "wide loop",
        [(0, 0, 0), (0, -20, 0), (1, -20, 0), (1, 0, 0)],
        [(np.sin(a), 10 * np.cos(a), 0) for a in np.linspace(0, 2 * np.pi, 21)],
        "lift",
    ],
)
def test_a_cameras_axes_are_noticed_however_narrow_the_route(corners):
    truth = drive(corners, 0.03)
    for path in table(truth.position @ OPTICAL.T), tum(truth, OPTICAL, OPTICAL):
        assert_refused("--up y .*--up -y", path)
        assert_matches(read(path, up="-y"), truth, turned=90)


@pytest.mark.parametrize("shape", ["corridor", "narrow loop", "ramp", "stairs", "lift"])
def test_valid_routes_need_no_flag(shape):
    truth = drive(shape, 0.08)
    assert_matches(
        read(table(truth.position, heading=np.pi / 2 - truth.yaw), angles="radians"), truth
    )
    assert_matches(read(tum(truth)), truth)
    for axes, turned in (ROS, 0), (OPTICAL, 90):
        position, turns = truth.poses(axes, axes)
        kitti = np.dstack([turns.as_matrix(), position]).reshape(-1, 12)
        assert_matches(read(write_rows(Path("00.txt"), kitti)), truth, turned)


def test_turns_or_floors_tell_a_lift_from_a_cameras_axes():
    truth = drive([(0, 0, 0), (10, 0, 0), (10, 0, 3), (1, 0, 3)], 0.03)
    assert_refused("--up z if the routes do climb", table(truth.position))
    assert_matches(read(table(truth.position, floor=1 * (truth.position[:, 2] > 1.5))), truth)
    assert_matches(read(tum(truth)), truth)


def test_a_frame_whose_x_is_up_needs_a_flag():
    assert_refused("turns about x.*--up x", tum(TURN, EUROC, EUROC))
    assert_matches(read(Path("t.txt"), up="x"), TURN, turned=90)


@pytest.mark.parametrize("skew", [(0, 180), (0, 90), (180,), (90,)])
def test_a_robot_may_reverse_or_move_sideways(skew):
    truth = drive("left turn", 0.03, skew)
    assert_matches(read(bag(truth, frames="odom", child="base_link")), truth)
    if skew[0] == 0:
        assert_matches(read(tum(truth)), truth)
        assert_matches(read(table(truth.position, heading=np.pi / 2 - truth.yaw)), truth)
    else:
        assert_refused("--forward z if it reversed", tum(truth, ROS, OPTICAL), up="z")


def test_a_tables_headings_must_follow_the_travel():
    assert_refused("the travel fits ros; give --yaw", table(TURN.position, heading=TURN.yaw))
    assert_matches(read(Path("t.csv"), yaw="ros"), TURN)
    with pytest.warns(wayword.InputWarning, match="follows the travel with --yaw ros"):
        read(Path("t.csv"), yaw="matterport")
    north = drive([(0, 0, 0), (0, 30, 0)], 0.03)
    assert_refused(
        "looks like degrees", table(north.position, heading=np.degrees(np.pi / 2 - north.yaw))
    )
    loop = drive("wide loop")
    assert_refused(
        "turn right where the routes turn left", table(loop.position, heading=loop.yaw - 1)
    )


def test_mixed_frames_are_named_and_one_can_be_chosen():
    position = np.stack([TURN.position, TURN.position + np.array([4, 2, 0])], axis=1).reshape(-1, 3)
    both = TURN._make([TURN.time.repeat(2), position, TURN.yaw.repeat(2)])
    path = bag(both, frames=["map", "odom"])
    assert_refused(
        "/pose mixes poses in the frames map, odom; give --frame map, or --frame odom", path
    )
    assert_matches(read(path, frame="map"), TURN)
    assert_refused("has map, odom", table(position, frame_id=["map", "odom"]))


@pytest.mark.parametrize("apart", [1.5, 4, 20])
@pytest.mark.parametrize("pattern", [(0, 1), (0, 0, 1), (0, 0, 1, 1)])
def test_mixed_frames_with_no_names_zigzag(apart, pattern):
    position = TURN.position + np.outer(np.resize(pattern, len(TURN.time)), [apart, apart, 0])
    for path in table(position), tum(TURN._replace(position=position)):
        assert_refused("the route zigzags", path)


def test_pacing_and_noise_are_no_zigzag():
    assert len(read(table(np.resize([[0, 0, 0], [5, 0, 0]], (30, 3)))).position) == 30
    assert read(table(drive("wide loop", 0.3, step=0.05).position * [1, 1, 0])).glitches == 0


@pytest.mark.parametrize("lost", [range(6), range(5, 9), range(30, 50), range(3, 80, 2)])
@pytest.mark.parametrize("null", ["zeros", "identity", "nan", "table"])
def test_lost_poses_are_dropped_and_counted(lost, null):
    position, turns = TURN.poses()
    rows = np.c_[position, turns.as_quat()]
    rows[lost] = {"nan": np.nan, "identity": [0, 0, 0, 0, 0, 0, 1]}.get(null, 0)
    if null == "zeros":
        path = write_poses(Path("b.bag"), EPOCH + TURN.time, rows[:, :3], rows[:, 3:])
    else:
        path = table(rows[:, :3]) if null == "table" else write_rows(Path("t.txt"), TURN.time, rows)
    with pytest.warns(wayword.InputWarning) as warned:
        found = read(path)
    assert "dropped" in str(warned[0].message)
    assert found.position[-40:] == pytest.approx(np.delete(position, lost, axis=0)[-40:])
    assert found.glitches + len(found.position) == len(position)
    assert (np.diff(found.position.sum(axis=1)) > 0).all()


@pytest.mark.parametrize(("start", "name"), [(EPOCH, "b.bag"), (50, "ros2"), (EPOCH, "t.txt")])
def test_stamps_of_zero_are_dropped_and_counted(cli, start, name):
    early = TURN._make(np.concatenate([part[:1].repeat(5, axis=0), part]) for part in TURN)
    stamps = np.r_[np.zeros(5), start + TURN.time]
    path = tum(early, stamps=stamps) if name == "t.txt" else bag(early, stamps=stamps, name=name)
    flags = (
        "--instructions",
        write_instructions(["0,24", "24,40"]),
        "--holdout",
        0,
        "--json",
        "--out",
        "lab",
    )
    result = cli("data", "import", path, *flags)
    assert json.loads(result.out)["dropped_poses"] == 5
    log = wayword.read_log("lab/log.parquet")
    assert log.graph.position[log.paths.end, :2] == pytest.approx(
        np.array([[12, 0], [12, 8]]), abs=0.3
    )


def test_a_table_keeps_a_long_wait_at_its_start_and_drops_stray_zeros():
    waypoints = np.array([[0, 0, 0], [4, 0, 0], [4, 4, 0], [8, 4, 0]])
    assert read(table(waypoints, time=[0, 90, 93, 96])).position.tolist() == waypoints.tolist()
    with pytest.warns(wayword.InputWarning, match="dropped 3 of the poses, whose stamps are 0"):
        found = read(table(TURN.position, time=(EPOCH + TURN.time) * (TURN.time % 12 != 8)))
    assert found.position == pytest.approx(TURN.position[TURN.time % 12 != 8])


LEGS = [[[0, 0], [12, 0]], [[12, 0], [12, 8]]]


@pytest.mark.parametrize(("name", "start"), [("b.bag", EPOCH), ("ros2", EPOCH), ("b.bag", 500)])
def test_elapsed_times_count_from_the_start_of_the_bag(name, start):
    recorder = {"recorded": EPOCH + TURN.time, "began": EPOCH - 6}
    path = bag(TURN, stamps=start + TURN.time, name=name, **recorder)
    assert ends(read(path, ["6,30", "30,46"])) == LEGS


def test_a_simulator_that_runs_slowly_has_two_clocks():
    path = bag(TURN, stamps=500 + TURN.time, recorded=EPOCH + 2 * TURN.time)
    assert_refused("--clock elapsed .*--clock playback", path, ["0,24", "24,40"])
    assert ends(read(path, ["0,48", "48,80"], clock="playback")) == LEGS


def test_a_start_before_the_first_pose_clips_its_route_or_is_asked_about():
    def clipped(start, **settings):
        times = [f"{start - 2},{start + 24}", f"{start + 24},{start + 40}"]
        return ends(read(tum(TURN, stamps=start + TURN.time), times, **settings))

    with pytest.raises(wayword.InputError, match=r"--clock stamps .*--clock elapsed"):
        clipped(5)
    for start, clock in (EPOCH, None), (100, None), (5, "stamps"):
        with pytest.warns(wayword.InputWarning, match="line 2 do, so their routes are clipped"):
            assert clipped(start, clock=clock) == LEGS


@pytest.mark.parametrize("unit", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("start", [300, EPOCH])
def test_the_unit_of_stamps_is_found(unit, start):
    path = tum(TURN, stamps=(start + TURN.time) * unit)
    for origin, scale in (0, 1), (start, 1), (start, unit):
        times = [f"{(origin + a) * scale},{(origin + b) * scale}" for a, b in ((0, 24), (24, 40))]
        assert ends(read(path, times)) == LEGS


def test_millimetres_in_a_trajectory_are_asked_about():
    assert_refused(
        "moves at 500 m/s; give --units", tum(TURN._replace(position=TURN.position * 1000))
    )
    assert_matches(read(Path("t.txt"), units="mm"), TURN)


@pytest.mark.parametrize("back", [3, 20, 90])
def test_a_clock_that_restarts_is_refused(back):
    stamps = 100 + TURN.time - back * (TURN.time >= 20)
    assert_refused("line 41: the clock goes back from 119.5", tum(TURN, stamps=stamps))
    assert_refused("line 42: the clock goes back", table(TURN.position, time=stamps))
    assert_refused(
        "pose 41: the clock goes back", bag(TURN, stamps=stamps, recorded=EPOCH + TURN.time)
    )


def test_a_bag_that_is_sorted_by_a_restarted_clock_zigzags():
    assert_refused("restart of the clock", bag(TURN, stamps=1 + TURN.time % 20.25, name="ros2"))


@pytest.mark.parametrize("jitter", [0.4, 100])
def test_rows_that_are_only_out_of_order_are_sorted(jitter):
    truth = drive("wide loop", 0.1)
    order = np.argsort(truth.time + np.random.default_rng(0).normal(0, jitter, len(truth.time)))
    assert_matches(read(tum(truth._make(part[order] for part in truth))), truth)
    assert_matches(read(table(truth.position[order], time=truth.time[order])), truth)
