// A preset's outcome against the paper's, or a gating model's. The verdict and its reason are worked
// out from the model on screen, at its point in training.

const ALWAYS_OFFERED = ["positions", "embed"];
const A_PATCH =
  "A patch runs the clean sequence, but gives the marked places what they would have received " +
  "from the corrupt one. If they are the gate, the answer follows the corrupt sequence.";

function answerTo({ runsOf }, { state }) {
  const { clean, patched } = runsOf(state);
  return (patched ?? clean).prediction;
}

const answersAsExpected = (scene, preset) => answerTo(scene, preset) === preset.expected;
const rowOf = ({ data }, name) => data.presets.find((preset) => preset.row === name);

// What a row's claim asks beyond the answer, and the model lacks. The rules are paper/evidence.py's.
function unmet(scene, { state, rule }) {
  if (!rule || !state.corrupt || untestable(scene, { rule })) return null;
  if (rule.alongWith) {
    const works = answersAsExpected(scene, rowOf(scene, rule.alongWith));
    return works ? null : `it says so in row ${rule.alongWith} too: the new content changes nothing.`;
  }
  const { clean, corrupt, patched } = scene.runsOf(state);
  const on = (result, { trials }) => trialShare(scene.data, result, storedTrial(trials));
  const [before, after] = [on(clean, clean), on(patched, clean)];
  const movesOff = before >= rule.attendedFrom && after <= before * rule.movedOffAt;
  if (movesOff !== rule.movesOff) {
    return `attention ${movesOff ? "moves" : "does not move"} off the stored trial.`;
  }
  const arrives = on(patched, corrupt) > Math.max(on(clean, corrupt), after);
  return rule.arrives && !arrives ? "attention does not move to the other stored trial." : null;
}

const differs = (scene, preset) =>
  Boolean(preset.expected) && (!answersAsExpected(scene, preset) || Boolean(unmet(scene, preset)));

// A model that no patch steers would pass a control too.
function untestable(scene, { rule }) {
  const row = rule?.testableIf;
  return row && !answersAsExpected(scene, rowOf(scene, row)) ? `row ${row} fails to steer it.` : null;
}

// No patch can show a gate in a model that is wrong without one.
function mistake(runs) {
  const side = ["clean", "corrupt"].find((name) => {
    const right = runs[name]?.trials.at(-1).answer;
    return right && right !== runs[name].prediction;
  });
  return side && `it gets the ${side} sequence wrong with no patch at all.`;
}

function reason({ data }, enough) {
  if (!enough) return "the edit reaches the answer by a path that skips the patched layer.";
  const routes = enough.steps.map((step) => step.finds(data.paper));
  return `in this model the edit also ${routes.join(", and ")}; a larger patch works.`;
}

function offer(scene, preset, wider) {
  const { name, steps, state } = wider;
  const label = steps.map((step) => step.label(scene.data.paper)).join(" + ");
  const said = answerTo(scene, wider);
  const text = `${label} → ${said} ${said === preset.expected ? "✓" : "✗"}`;
  return button(`widen-${name}`, text, () => scene.change(state), {
    title: steps.map((step) => `${step.title}.`).join(" "),
    "aria-pressed": String(showsPreset(scene.state, wider)),
  });
}

function drawOffers(scene, preset, all, enough) {
  const offered = all.filter(
    (each) => ALWAYS_OFFERED.includes(each.name) || each === enough || showsPreset(scene.state, each),
  );
  const replica = html("code", {}, "gatescope explore replica");
  return html(
    "div",
    { class: "line offers" },
    offered.length > 0 && "Try",
    offered.map((each) => offer(scene, preset, each)),
    scene.data.paper && html("span", { class: "hint" }, "A model picked to match: ", replica),
  );
}

function drawComparison(scene) {
  const { data, state, runs } = scene;
  const preset = presetOf(data, state);
  const help = html("p", { class: "hint" }, A_PATCH);
  if (!preset?.expected) return [help];
  const [whom, whose] = data.paper
    ? ["the paper", "the paper's model"]
    : ["a model that gates", "one that gates"];
  const own = data.paper ? "the paper's patch" : "the example's patch";
  const said = `${showsPreset(state, preset) ? "This" : `Under ${own}, this`} model says`;
  const wrong = mistake(runs);
  const verdict = (kind, lead, rest) =>
    html("p", { class: `verdict ${kind}` }, html("strong", {}, lead), " ", rest);
  if (answersAsExpected(scene, preset)) {
    const alike = `${said} “${preset.expected}”, as ${whose} does`;
    const [lacks, doubt] = [unmet(scene, preset), wrong || untestable(scene, preset)];
    if (lacks) {
      const rest = `${alike}, but ${lacks}${wrong ? ` Also, ${wrong}` : ""}`;
      return [verdict("differs", `Differs from ${whom}.`, rest), help];
    }
    if (doubt) return [verdict("doubtful", "Inconclusive.", `${alike}, but ${doubt}`), help];
    return [verdict("agrees", `Agrees with ${whom}.`, `${alike}.`), help];
  }
  const all = widened(data.model, preset);
  const enough = all.find((each) => answerTo(scene, each) === preset.expected);
  const why = wrong ?? reason(scene, enough);
  const rest = `${said} “${answerTo(scene, preset)}”, and ${whose} “${preset.expected}”. Why: ${why}`;
  return [
    verdict("differs", `Differs from ${whom}.`, rest),
    drawOffers(scene, preset, all, enough),
  ];
}
