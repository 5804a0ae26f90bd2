// The runs, one above another, with a column per token. `scene` holds the data, the state, the
// runs, and `change`, which takes new keys for the state.

const MOST_CYCLED = 8; // a place with more tokens than this gets a menu
const TITLES = { clean: "Clean", corrupt: "Corrupt", patched: "Patched" };

// The last layer's attention, averaged over its heads, as in the paper's Fig. 3.
function lastLayer(model, result) {
  const heads = range(model.heads).map((head) => result.attention[`L${model.layers - 1}H${head}`]);
  return heads[0].map((_, position) => sum(heads.map((head) => head[position])) / heads.length);
}

function row(scene, kind, label, cell) {
  const cells = scene.state.clean.map((_, position) => cell(position));
  const width = scene.data.task.fields.length;
  cells.forEach((each, position) => each.classList.toggle("opens", position % width === 0));
  return html("tr", { class: kind }, html("th", { scope: "row" }, label), cells);
}

function trialRow({ data, state }, kind, label, content) {
  const width = data.task.fields.length;
  const cells = range(countTrials(data.task, state.clean)).map((trial) => {
    const colspan = Math.min(width, state.clean.length - trial * width);
    return html("td", { class: "opens", colspan }, content(trial));
  });
  return html("tr", { class: kind }, html("th", { scope: "row" }, label), cells);
}

function tokenControl({ data, state, change }, side, position) {
  const { name, tokens } = fieldAt(data.task, position);
  const [token, key] = [state[side][position], `${side}-${position}`];
  const set = (chosen) => change(withToken(state, side, position, chosen));
  const turn = (by) => set(tokens.at((tokens.indexOf(token) + by) % tokens.length));
  const label = `${side} ${name} at ${position}`;
  const common = { "data-position": position, tabindex: position ? -1 : 0 };
  if (tokens.length > MOST_CYCLED) return filled(menu(key, label, tokens, token, set), common, []);
  const onkeydown = (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by) return;
    event.preventDefault();
    turn(by);
  };
  const attributes = { ...common, "aria-label": `${label}: ${token}`, onkeydown };
  return button(key, token, (event) => turn(event.shiftKey ? -1 : 1), attributes);
}

function tokenRow(scene, name) {
  const { data, state, runs } = scene;
  const [shares, width] = [lastLayer(data.model, runs[name]), data.task.fields.length];
  return row(scene, "tokens", TITLES[name], (position) => {
    const style = shaded(shares[position], data.shades);
    if (name === "patched") {
      const patched = state.paths.some(({ at }) => at.includes(position));
      const text = html("span", {}, state.clean[position]);
      return html("td", { style, class: patched && "receives" }, text);
    }
    const token = state[name][position];
    const right =
      position % width === width - 1 && runs[name].trials[(position + 1) / width - 1].answer;
    const wrong = right && right !== token && data.task.fields.at(-1).tokens.includes(right);
    const kinds = [token !== state.clean[position] && "edited", wrong && "wrong"].filter(Boolean);
    const title = wrong ? `The right answer here is ${right}` : undefined;
    return html(
      "td",
      { style, title, class: kinds.join(" ") },
      tokenControl(scene, name, position),
    );
  });
}

function memoryRow(scene, name) {
  const { trials } = scene.runs[name];
  return trialRow(scene, "memory", "holds", (trial) => {
    const { contents, reads, unlisted } = trials[trial];
    if (unlisted) return "?";
    return scene.rules.slots.map((slot, index) => {
      const read = trial === trials.length - 1 && slot === reads;
      const held = html("span", { class: "held" }, contents[index]);
      return html("span", { class: read ? "slot read" : "slot" }, `${slot} `, held);
    });
  });
}

function headRows(scene, name) {
  return Object.entries(scene.runs[name].attention).map(([head, shares]) => {
    const last = head.startsWith(`L${scene.data.model.layers - 1}H`);
    const drawn = row(scene, last ? "head" : "head earlier", head, (position) => {
      const share = shares[position];
      const text = share < 0.045 ? "" : share.toFixed(2).replace(/^0|\.00$/, "");
      const style = shaded(share, scene.data.shades);
      return html("td", { style, "data-value": share, title: share.toFixed(4) }, text);
    });
    return filled(drawn, { "data-head": head }, []);
  });
}

function band(scene, name) {
  const memory = name !== "patched" && memoryRow(scene, name);
  return html("tbody", { "data-run": name }, tokenRow(scene, name), memory, headRows(scene, name));
}

function heading(scene) {
  const { trials } = scene.runs.clean;
  const roles = { [storedTrial(trials)]: "stored trial", [trials.length - 1]: "target" };
  return html(
    "thead",
    {},
    trialRow(scene, "roles", "", (trial) => roles[trial] && html("span", {}, roles[trial])),
    row(scene, "indices", "position", (position) => html("th", { scope: "col" }, position)),
  );
}

function drawBoard(scene) {
  const { data, state, runs } = scene;
  const letters = data.task.fields.map(({ tokens }) =>
    Math.max(...tokens.map((token) => token.length)),
  );
  // In rem. A trial's first column also holds the gap before it, and a target of one token needs
  // room for its label and its memory.
  const room = (position) => Number(letters.length === 2 && position === state.clean.length - 1);
  const wide = state.clean.map((_, position) => {
    const place = position % letters.length;
    return 0.75 + 0.47 * Math.max(3, letters[place]) + (place ? 0 : 0.4) + 1.5 * room(position);
  });
  const narrow = state.clean.map((_, position) => 1.2 + room(position));
  const widths = (one, other) => `--wide: ${one}; --narrow: ${other}`;
  const columns = wide.map((width, i) => html("col", { style: widths(width, narrow[i]) }));
  const longest = Math.max(...letters);
  const style = `${widths(sum(wide), sum(narrow))}; --letters: ${longest}`;
  return html(
    "table",
    { style, class: longest > 2 && "words" },
    html("colgroup", {}, html("col", { class: "labels" }), columns),
    heading(scene),
    band(scene, "clean"),
    runs.corrupt && [band(scene, "corrupt"), pathRows(scene)],
    runs.patched && band(scene, "patched"),
  );
}

// Where the tokens don't fit side by side, columns narrow, and words stand on end.
function fitBoard(board) {
  const { scrollLeft } = board;
  board.classList.remove("tight");
  board.classList.toggle("tight", board.scrollWidth > board.clientWidth + 1);
  board.scrollLeft = scrollLeft;
}
