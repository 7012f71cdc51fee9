"use strict";
// Steps through an episode on its floor plan. Users' text is never parsed as HTML.
{
  const BEARINGS = ["ahead", "ahead right", "right", "behind right", "behind", "behind left", "left", "ahead left"];
  const MARGIN = 4;

  const sector = (heading) => ((Math.round((4 * heading) / Math.PI) % 8) + 8) % 8;

  function element(tag, text, className = "") {
    return Object.assign(document.createElement(tag), { textContent: text, className });
  }

  function shape(tag, attributes) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return made;
  }

  function drawPlan(svg, { places, plans, radius }, episode, walk, step) {
    // North is up, and an SVG's y grows downwards.
    // Positions are relative to the start: browsers draw in float32, too coarse for map coordinates.
    const [x0, y0] = places[episode.reference[0]];
    const at = (viewpoint) => [places[viewpoint][0] - x0, y0 - places[viewpoint][1]];
    const line = (route, name) => shape("polyline", { points: route.map(at).join(" "), class: name });
    const shown = [...episode.reference, ...episode.walks.flatMap((each) => each.route)].map(at);
    const [xs, ys] = [0, 1].map((axis) => shown.map((point) => point[axis]));
    const side = Math.max(...[xs, ys].map((v) => Math.max(...v) - Math.min(...v))) + 2 * MARGIN;
    const corner = [xs, ys].map((v) => (Math.max(...v) + Math.min(...v) - side) / 2);
    const [cx, cy] = at(episode.reference.at(-1));
    const turn = (180 * walk.headings[step]) / Math.PI;
    svg.setAttribute("viewBox", [...corner, side, side].join(" "));
    svg.replaceChildren(
      ...plans[episode.plan].map((edge) => line(edge, "edge")),
      shape("circle", { cx, cy, r: radius, class: "goal" }),
      line(episode.reference, "reference"),
      ...episode.walks.filter((each) => each !== walk).map((each) => line(each.route, "other")),
      line(walk.route.slice(step), "ahead"),
      line(walk.route.slice(0, step + 1), "walked"),
      shape("polygon", {
        points: "0,-3 2,2 0,1 -2,2",
        transform: `translate(${at(walk.route[step])}) rotate(${turn}) scale(${side / 130})`,
        class: "here",
      }),
    );
  }

  function listCaptions(list, buildings, walk, step) {
    const captions = buildings.captions[walk.route[step]] ?? [];
    const taken = step + 1 < walk.route.length ? sector(walk.headings[step + 1]) : null;
    list.replaceChildren(
      ...captions.flatMap((_, bearing) => {
        const own = (sector(walk.headings[step]) + bearing) % 8;
        const name = own === taken ? "taken" : "";
        return [element("dt", BEARINGS[bearing], name), element("dd", captions[own], name)];
      }),
    );
  }

  for (const viewer of document.querySelectorAll(".viewer")) {
    const part = (selector) => viewer.querySelector(selector);
    const { episodes, ...buildings } = JSON.parse(part("script").textContent);
    const [episodeList, agentList, slider] = [".episode", ".agent", ".step"].map(part);
    episodeList.append(...episodes.map((episode) => element("option", episode.id)));
    agentList.append(...episodes[0].walks.map((walk) => element("option", walk.agent)));

    const show = (wanted) => {
      const episode = episodes[episodeList.selectedIndex];
      const walk = episode.walks[agentList.selectedIndex];
      const moves = walk.route.length - 1;
      const step = Math.min(Math.max(wanted, 0), moves);
      Object.assign(slider, { max: moves, value: step });
      part(".back").disabled = step === 0;
      part(".forward").disabled = step === moves;
      part(".instruction").textContent = episode.instruction;
      const outcome = step < moves ? "" : walk.succeeded ? " It succeeded." : " It failed.";
      part(".status").textContent = `Move ${step} of ${moves}, ${walk.left[step].toFixed(1)} m from the goal.${outcome}`;
      drawPlan(part("svg"), buildings, episode, walk, step);
      listCaptions(part(".captions"), buildings, walk, step);
    };
    const move = (by) => show(slider.valueAsNumber + by);

    episodeList.onchange = agentList.onchange = () => show(0);
    slider.oninput = () => move(0);
    part(".back").onclick = () => move(-1);
    part(".forward").onclick = () => move(1);
    viewer.onkeydown = (event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (by && !event.target.matches("select, input")) move(by);
    };
    show(0);
  }
}
