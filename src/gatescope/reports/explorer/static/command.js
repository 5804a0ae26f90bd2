// The command that prints what is on screen, and the model file that it needs.

function quoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function command(data, state, patched) {
  const { path, download } = frameOf(data, state);
  const file = quoted(path ?? download);
  const model = data.task.option ? `${file} --task ${quoted(data.task.option)}` : file;
  const text = (tokens) => quoted(tokens.join(" "));
  if (!patched) return `echo ${text(state.clean)} | gatescope predict ${model} -`;
  const paths = usedPaths(state).map(({ to, at }) => [to, spans(at)]);
  const receivers = paths.every(([, at]) => at === paths[0][1])
    ? [...paths.map(([to]) => `--to ${to}`), `--at ${paths[0][1]}`]
    : paths.map(([to, at]) => `--to ${to}@${at}`);
  const senders = state.senders.map((name) => `--from ${name}`);
  return [
    ["gatescope patch", model, ...senders, ...receivers].join(" "),
    `--clean   ${text(state.clean)}`,
    `--corrupt ${text(state.corrupt)}`,
  ].join(" \\\n  ");
}

// A safetensors file is its header's length, the header, and the weights.
function saveModel(model, frame) {
  const header = new TextEncoder().encode(model.header);
  const length = new BigUint64Array([BigInt(header.length)]);
  const href = URL.createObjectURL(new Blob([length, header, decoded(frame.weights)]));
  html("a", { href, download: frame.download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function drawCommand({ data, state, runs }) {
  const frame = frameOf(data, state);
  // A line may break after a hyphen, which would split a flag.
  const parts = command(data, state, runs.patched).split(/(--\w+)/);
  const whole = (text, index) => (index % 2 ? html("span", { class: "flag" }, text) : text);
  const code = html("code", {}, parts.map(whole));
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(code);
    const copied = navigator.clipboard?.writeText(code.textContent).then(
      () => true,
      () => false,
    );
    target.textContent = (await copied) ? "Copied" : "Selected";
  };
  const where = frame.path ? data.where : "after saving this model";
  return [
    html(
      "div",
      { class: "line" },
      html("span", { class: "hint" }, `The same in a terminal, ${where}:`),
      button("copy", "Copy", copy),
      button("save", "Save model", () => saveModel(data.model, frame)),
    ),
    html("pre", {}, code),
  ];
}
