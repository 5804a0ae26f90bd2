// The three answers side by side, and a sentence on what the patch did.

function rightAnswer({ prediction, trials }) {
  const { answer, unlisted } = trials.at(-1);
  if (unlisted) return "right answer unknown";
  if (!answer) return "no right answer";
  return answer === prediction ? "✓ right" : `✗ should be ${answer}`;
}

function card(name, attributes, ...content) {
  const title = html("span", { class: "title" }, TITLES[name]);
  return html("div", { class: `card ${name}`, ...attributes }, title, ...content);
}

function drawAnswers({ state, runs, change }) {
  const answered = (name, remark) => {
    const { prediction, logitDiff } = runs[name];
    const logit = `logit difference ${signed(logitDiff)}`;
    return card(
      name,
      { "data-run": name },
      html("strong", { class: "prediction" }, prediction),
      html("span", { class: "remark" }, remark),
      html("span", { class: "logit", "data-value": logitDiff }, logit),
    );
  };
  const copy = button("make-copy", "Make a corrupt copy", () =>
    change({ corrupt: state.clean }, "corrupt-0"),
  );
  const stays = runs.patched?.prediction === runs.clean.prediction;
  const missing = runs.corrupt ? runs.obstacle : "A patch needs a corrupt copy.";
  return [
    answered("clean", rightAnswer(runs.clean)),
    runs.corrupt ? answered("corrupt", rightAnswer(runs.corrupt)) : card("corrupt", {}, copy),
    runs.patched
      ? answered("patched", stays ? "answer stays" : "answer flips")
      : card("patched", {}, html("span", { class: "hint" }, missing)),
  ];
}

// The last layer's attention on a trial, averaged over its heads.
function trialShare({ model, task }, result, trial) {
  return sum(lastLayer(model, result).filter((_, position) => trialAt(task, position) === trial));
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
