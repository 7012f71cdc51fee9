"""The files that robots write, and their photos. One drive is saved in every format."""

import math
import sys

import numpy as np
import pytest
from drives import EPOCH, ros_header
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation
from support import RESAVED, damaged_bytes, read

import wayword
from wayword.navigation.logs.routes.recordings import open_routes
from wayword.navigation.logs.routes.settings import ImportSettings

# Seconds, x, y and yaw: 6 m east, then 4 m north.
DRIVE = [(t, t / 2, 0, 0) for t in range(12)] + [(12 + t, 6, t / 2, math.pi / 2) for t in range(9)]
INSTRUCTIONS = (
    f"start,end,instruction\n{EPOCH},{EPOCH + 12},Go east.\n{EPOCH + 12},{EPOCH + 20},Go north.\n"
)
CAPTIONER = """
def colour(image):
    with open("seen.txt", "a") as file:
        file.write("x")
    return ["red", "green", "blue"][max(range(3), key=image.getpixel((0, 0)).__getitem__)]
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WAYWORD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "eye", raising=False)
    (tmp_path / "said.csv").write_text(INSTRUCTIONS, "utf-8")
    (tmp_path / "eye.py").write_text(CAPTIONER, "utf-8")


def trajectory_text(kind):
    camera = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # Its z is ahead, and its y is down.
    rows = []
    if kind == "euroc":
        columns = [*(f"p_RS_R_{a} [m]" for a in "xyz"), *(f"q_RS_{a} []" for a in "wxyz")]
        rows.append("#timestamp, " + ", ".join(columns))
    elif "tum" in kind:
        rows.append("# ground truth")
    for t, x, y, yaw in DRIVE:
        body = Rotation.from_euler("z", yaw).as_matrix()
        q = Rotation.from_matrix(body if kind == "tum" else body @ camera).as_quat()
        if kind == "kitti":
            world = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
            cells = (world @ np.column_stack([body @ camera, [x, y, 0]])).ravel()
        elif kind == "euroc":
            cells = [(EPOCH + t) * 10**9, x, y, 0, q[3], *q[:3]]
        else:
            cells = [EPOCH + t, x, y, 0, *q]
        rows.append(("," if kind == "euroc" else " ").join(map(str, cells)))
    return "\n".join(rows) + "\n"


def write_bag(path, topics=("/odom",)):
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)

    def make(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    storage = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
    writer = (
        rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8, storage_plugin=storage)
    )
    with writer as bag:
        kinds = dict.fromkeys(topics, "nav_msgs/msg/Odometry") | {"/cam": "sensor_msgs/msg/Image"}
        opened = [bag.add_connection(name, kind, typestore=store) for name, kind in kinds.items()]
        for t, x, y, yaw in DRIVE:
            header = ros_header(store, EPOCH + t, "", is_ros1)
            turn = make("geometry_msgs/Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
            pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", x, y, 0), turn)
            twist = make("geometry_msgs/Twist", *[make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
            odometry = make(
                *("nav_msgs/Odometry", header, ""),
                make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
                make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
            )
            # One pixel, blue first, in a padded row: red going east, and blue going north.
            pixels = np.array([255 * (yaw > 0), 0, 255 * (yaw == 0), 9], np.uint8)
            image = make("sensor_msgs/Image", header, 1, 1, "bgr8", 0, 4, pixels)
            for topic, content in zip(opened, [*[odometry] * len(topics), image], strict=True):
                save = store.serialize_ros1 if is_ros1 else store.serialize_cdr
                bag.write(topic, (EPOCH + t + 3) * 10**9, save(content, topic.msgtype))
    return path


def run_import(cli, source, *flags):
    options = "--instructions", "said.csv", "--holdout", 0, "--out", "lab"
    return cli("data", "import", source, *options, *flags)


def assert_imported_drive(result, first_heading=90):
    assert result.code == 0, result.err
    log = wayword.read_log("lab/log.parquet")
    assert log.instructions == ("Go east.", "Go north.")
    ends = log.graph.position[[log.paths.start, log.paths.end]]
    assert ends == pytest.approx(
        np.array([[[0, 0, 0], [6, 0, 0]], [[6, 0, 0], [6, 4, 0]]]), abs=0.3
    )
    assert np.degrees(log.heading) == pytest.approx([first_heading, first_heading - 90], abs=1e-4)


@pytest.mark.parametrize("kind", ["tum", "tum of a camera", "euroc", "kitti"])
def test_each_trajectory_format_gives_the_same_routes(cli, tmp_path, kind):
    (tmp_path / "t.txt").write_text(trajectory_text(kind), "utf-8")
    (tmp_path / "times.txt").write_text("".join(f"{EPOCH + t:.9e}\n" for t, *_ in DRIVE), "utf-8")
    flags = ["--times", "times.txt"] if kind == "kitti" else []
    assert_imported_drive(run_import(cli, "t.txt", *flags))


@pytest.mark.parametrize("how", [*RESAVED, "a spreadsheet"])
def test_a_trajectory_as_people_save_it(cli, tmp_path, how):
    sheet = "Run 1;;\n" + trajectory_text("tum").replace(" ", ";").replace(".", ",")
    (tmp_path / "t.txt").write_bytes(
        RESAVED[how](trajectory_text("tum")) if how in RESAVED else sheet.encode()
    )
    assert_imported_drive(run_import(cli, "t.txt"))


@pytest.mark.parametrize(
    "instructions",
    [
        "Time;Instruction\n0;Go east.\n12;Go north.",
        f"start,duration,instruction\n{EPOCH}000,12000,Go east.\n{EPOCH + 12}000,,Go north.",
        "start,end,instruction\n2023-11-14T22:13:20Z,,Go east.\n"
        "2023-11-14T23:13:32+01:00,2023-11-14T22:13:40Z,Go north.",
    ],
)
def test_the_clocks_of_instructions(cli, tmp_path, instructions):
    (tmp_path / "t.txt").write_text(trajectory_text("tum"), "utf-8")
    (tmp_path / "said.csv").write_text(instructions, "utf-8")
    assert_imported_drive(run_import(cli, "t.txt", "--forward=y"), first_heading=0)


@pytest.mark.parametrize("name", ["old.bag", "sqlite", "mcap"])
def test_bags_and_their_photos(cli, tmp_path, name):
    assert_imported_drive(run_import(cli, write_bag(tmp_path / name), "--captioner", "eye:colour"))
    captions = np.array(list(read(tmp_path / "lab/captions/building.json").values()))
    assert [set(captions[:, sector]) - {""} for sector in range(3)] == [{"blue"}, set(), {"red"}]
    assert (tmp_path / "seen.txt").read_text("utf-8") == "xx"


def test_a_bad_recording_is_refused_with_its_cause(cli, tmp_path):
    bag = write_bag(tmp_path / "two.bag", ["/odom", "/amcl"])
    assert "--pose-topic one of /amcl (21 messages), /odom" in run_import(cli, bag).err
    assert "needs --instructions" in cli("data", "import", bag, "--out", "lab").err
    (tmp_path / "cut.bag").write_bytes(bag.read_bytes()[:6000])
    assert "cannot be read as a ROS bag" in run_import(cli, "cut.bag").err
    (tmp_path / "t.txt").write_text(trajectory_text("tum"), "utf-8")
    assert "needs --instructions" in cli("data", "import", "t.txt", "--out", "lab").err
    assert "--yaw would have no effect" in run_import(cli, "t.txt", "--yaw", "ros").err
    (tmp_path / "said.csv").write_text(INSTRUCTIONS + f"{EPOCH + 99},,Late.", "utf-8")
    assert "said.csv, line 4: t.txt has fewer than two poses" in run_import(cli, "t.txt").err
    (tmp_path / "t.txt").write_text(trajectory_text("tum") + "1 2 3", "utf-8")
    assert "line 23: has 3 numbers" in run_import(cli, "t.txt").err
    assert not (tmp_path / "lab").exists()


@pytest.mark.filterwarnings("ignore::wayword.InputWarning")
def test_random_damage_gives_only_clean_errors(tmp_path):
    refused = 0
    for content in damaged_bytes(trajectory_text("tum").encode(), 100):
        (file := tmp_path / "t.txt").write_bytes(content)
        try:
            with open_routes(file, ImportSettings(instructions=tmp_path / "said.csv")) as routes:
                assert np.isfinite(routes.position).all()
        except wayword.InputError:
            refused += 1
    assert 20 < refused < 100


def test_an_image_column(cli, tmp_path):
    (tmp_path / "run/photos").mkdir(parents=True)
    for colour in "red", "green":
        Image.new("RGB", (40, 40), colour).save(tmp_path / f"run/photos/{colour}.png")
    rows = [
        "1,Go.,0,0,photos/red.png,",
        "1,,0,2,photos\\green.png,",
        "1,,0,4,photos/red.png,a lift",
    ]
    table = tmp_path / "run/poses.csv"
    table.write_text("\n".join(["episode,instruction,x,y,Image,caption", *rows]), "utf-8")
    command = "data", "import", table, "--holdout", 0, "--out"
    assert "--captioner MODEL" in cli(*command, "blind").err
    for out in "lab", "again":
        assert cli(*command, out, "--captioner", "eye:colour").code == 0
    assert sorted(c[0] for c in read(tmp_path / "again/captions/building.json").values()) == [
        "a lift",
        "green",
        "red",
    ]
    green = tmp_path / "run/photos/green.png"
    same = [green, np.asarray(Image.open(green)), None]
    assert wayword.Captioner("eye:colour")(same) == ["green", "green", ""]
    assert (tmp_path / "seen.txt").read_text("utf-8") == "xx" * 3
    for content in green.read_bytes()[:60], b"not a photo", None:
        green.unlink() if content is None else green.write_bytes(content)
        result = cli(*command, "other", "--captioner", "eye:colour")
        assert (result.code, "poses.csv, line 3: the photo" in result.err) == (2, True)


def test_a_taken_out_is_refused_before_any_photo_is_captioned(cli, tmp_path):
    bag, flags = write_bag(tmp_path / "old.bag"), ("--captioner", "eye:colour")
    for taken in "lab", "lab/R2R_train.json":
        (tmp_path / taken).parent.mkdir(exist_ok=True)
        (tmp_path / taken).write_text("mine")
        assert "choose another --out" in run_import(cli, bag, *flags).err
        (tmp_path / taken).unlink()
    assert not (tmp_path / "seen.txt").exists()
    assert [run_import(cli, bag, *flags).code for _ in range(2)] == [0, 0]
    assert "choose another --out" in run_import(cli, "not even read.bag", "--seed", 1).err
    (tmp_path / "said.csv").write_text(INSTRUCTIONS.replace("east", "right"), "utf-8")
    result = run_import(cli, bag, *flags)
    assert ("choose another --out" in result.err, "captioning" in result.err) == (True, False)


def test_a_model_that_reads_no_photos_is_refused(encoder):
    with pytest.raises(wayword.InputError, match="not a vision-language chat model"):
        wayword.Captioner(encoder)([Image.new("RGB", (8, 8))])
