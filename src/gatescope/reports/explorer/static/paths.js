// The patch's controls: its senders, and a row of positions for each receiver.

// The menu of a sender or a receiver. Its × removes one of several, and gives the focus to the one
// before.
function choice({ data, state, change }, kind, index, name, choose, extra) {
  const [key, title] = kind === "sender" ? ["senders", "Sender"] : ["paths", "Receiver"];
  const names = data.model[`${kind}s`].map((each) => each.name);
  const remove = () =>
    change({ [key]: state[key].toSpliced(index, 1) }, `${kind}-${Math.max(index - 1, 0)}`);
  const label = { "aria-label": `Remove the ${kind} ${name}` };
  const cross = state[key].length > 1 && button(`drop-${kind}-${index}`, "×", remove, label);
  const list = menu(`${kind}-${index}`, title, names, name, choose);
  return html("span", { class: "choice" }, list, extra, cross);
}

function senderControls(scene) {
  const { data, state, change } = scene;
  const { senders, paths } = state;
  const menus = senders.map((name, index) =>
    choice(scene, "sender", index, name, (from) => change({ senders: senders.with(index, from) })),
  );
  const sender = data.model.senders.find(({ name }) => !senders.includes(name))?.name;
  const depth = Math.max(...senders.map((name) => site(data.model.senders, name).depth));
  const taken = paths.flatMap(({ to }) => site(data.model.receivers, to).parts);
  const receiver = data.model.receivers.find(
    (each) => each.depth > depth && !each.parts.some((name) => taken.includes(name)),
  );
  const addReceiver = () => change({ paths: [...paths, { to: receiver.name, at: paths[0].at }] });
  return html(
    "div",
    { class: "line" },
    "Send the corrupt run's",
    menus,
    "into the clean run, at the positions marked below.",
    button("add-sender", "+ sender", () => change({ senders: [...senders, sender] }), {
      disabled: !sender,
    }),
    button("add-receiver", "+ receiver", addReceiver, { disabled: !receiver }),
  );
}

function receiverRow(scene, { to, at }, index) {
  const { data, state, change } = scene;
  const set = (path) => change({ paths: state.paths.with(index, { to, at, ...path }) });
  const everywhere = range(state.clean.length);
  const all = button(`all-${index}`, "all", () => set({ at: toggled(at, everywhere) }), {
    "aria-label": `Patch ${to} at all positions`,
    "aria-pressed": String(at.length === everywhere.length),
  });
  const label = choice(scene, "receiver", index, to, (name) => set({ to: name }), all);
  return row(scene, "places", label, (position) => {
    const trial = everywhere.filter((i) => trialAt(data.task, i) === trialAt(data.task, position));
    const toggle = (event) => set({ at: toggled(at, event.shiftKey ? trial : [position]) });
    const control = button(`at-${index}-${position}`, at.includes(position) ? "▼" : "", toggle, {
      "aria-label": `Patch ${to} at ${position}`,
      "aria-pressed": String(at.includes(position)),
      "data-position": position,
      tabindex: position ? -1 : 0,
    });
    return html("td", {}, control);
  });
}

function pathRows(scene) {
  const senders = html("td", { colspan: scene.state.clean.length }, senderControls(scene));
  return html(
    "tbody",
    { class: "paths" },
    html("tr", { class: "senders" }, html("th", { scope: "row" }, "Patch"), senders),
    scene.state.paths.map((path, index) => receiverRow(scene, path, index)),
  );
}
