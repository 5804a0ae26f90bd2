// The three answers side by side, and a sentence on what the patch did.

function rightAnswer({ prediction, trials }) {
  const { answer, unlisted } = trials.at(-1);
  if (unlisted) return "right answer unknown";
  if (!answer) return "no right answer";
  return answer === prediction ? "✓ right" : `✗ should be ${answer}`;
}

function patchOutcome({ clean, patched }) {
  return patched.prediction === clean.prediction ? "answer stays" : "answer flips";
}

function card(name, result, remark) {
  return html(
    "div",
    { class: `card ${name}`, "data-run": name },
    html("span", { class: "title" }, TITLES[name]),
    html("strong", { class: "prediction" }, result.prediction),
    html("span", { class: "remark" }, remark),
    html(
      "span",
      { class: "logit", "data-value": result.logitDiff },
      `logit difference ${signed(result.logitDiff)}`,
    ),
  );
}

function drawAnswers({ state, runs, change }) {
  const vacant = (name, content) =>
    html(
      "div",
      { class: `card vacant ${name}` },
      html("span", { class: "title" }, TITLES[name]),
      content,
    );
  const copy = button("make-copy", "Make a corrupt copy", () =>
    change({ corrupt: state.clean }, "corrupt-0"),
  );
  const missing = runs.corrupt ? runs.obstacle : "A patch needs a corrupt copy.";
  return [
    card("clean", runs.clean, rightAnswer(runs.clean)),
    runs.corrupt
      ? card("corrupt", runs.corrupt, rightAnswer(runs.corrupt))
      : vacant("corrupt", copy),
    runs.patched
      ? card("patched", runs.patched, patchOutcome(runs))
      : vacant("patched", html("span", { class: "hint" }, missing)),
  ];
}

// The last layer's attention on a trial, averaged over its heads.
function trialShare({ model, task }, result, trial) {
  const width = task.fields.length;
  return sum(lastLayer(model, result).slice(trial * width, (trial + 1) * width));
}

function finding({ data, state, runs }) {
  const stored = storedTrial(runs.clean.trials);
  const share = (result) => `${Math.round(100 * trialShare(data, result, stored))}%`;
  const layer = `Layer ${data.model.layers - 1}`;
  const said = [];
  if (runs.corrupt && state.clean.every((token, i) => token === state.corrupt[i])) {
    said.push("The copy is still the same: click one of its tokens.");
  } else if (runs.patched && !reachesAnswer(data.model, state)) {
    said.push("This patch cannot reach the answer, which is read at the last position.");
  } else if (stored >= 0) {
    const after = runs.patched ? `, and ${share(runs.patched)} after the patch` : "";
    said.push(`${layer} pays the stored trial ${share(runs.clean)} of its attention${after}.`);
  }
  const preset = presetOf(data, state);
  return [preset && html("strong", {}, `${preset.title}. `), said.join(" ")];
}
