// Starts each explorer on the page: it runs the model, draws, and listens.

function runAll(data, rules, weights, state) {
  const { model, task } = data;
  const of = (tokens, changes) => {
    const result = run(
      model,
      weights,
      tokens.map((token) => task.vocabulary.indexOf(token)),
      changes,
    );
    return { ...result, ...readAnswer(task, result.logits), trials: follow(task, rules, tokens) };
  };
  const runs = { clean: of(state.clean) };
  if (!state.corrupt) return runs;
  Object.assign(runs, { corrupt: of(state.corrupt), obstacle: obstacle(model, state) });
  if (runs.obstacle) return runs;
  const changes = patchChanges(model, runs.clean, runs.corrupt, state.senders, usedPaths(state));
  return { ...runs, patched: of(state.clean, changes) };
}

function drawPresets({ data, state, change }) {
  return data.presets.map((preset, index) =>
    button(`preset-${index}`, preset.label, () => change(preset.state), {
      title: preset.title,
      "aria-pressed": String(showsPreset(state, preset)),
    }),
  );
}

function drawEdits({ data: { task }, state, runs, change }) {
  const trials = countTrials(task, state.clean);
  const add = () => change(withTrialAdded(task, state, runs.clean.trials.at(-1).answer));
  return [
    button("add-trial", "+ trial", add, { disabled: trials === task.length }),
    button("drop-trial", "− trial", () => change(withTrialDropped(task, state)), {
      disabled: trials === 1,
    }),
    state.corrupt &&
      button("drop-copy", "Remove the copy", () => change({ corrupt: null }, "make-copy")),
  ];
}

function start(root) {
  const find = (selector) => root.querySelector(selector);
  const data = JSON.parse(find("script").textContent);
  const [id, rules] = [root.closest("section").id, readRules(data.task)];
  const opening = data.presets.find((preset) => preset.state.corrupt) ?? data.presets[0];
  let state = { seed: data.first, step: null, ...opening.state };
  let loaded = {};

  function draw() {
    const frame = frameOf(data, state);
    if (loaded.frame !== frame) loaded = { frame, weights: readWeights(data.model, frame.weights) };
    const scene = { data, rules, state, change, runs: runAll(data, rules, loaded.weights, state) };
    find(".seed select").value = state.seed;
    drawTimeline(scene, find);
    redraw(find(".presets"), drawPresets(scene));
    redraw(find(".answers"), drawAnswers(scene));
    redraw(find(".finding"), finding(scene));
    redraw(find(".board"), drawBoard(scene));
    redraw(find(".edits"), drawEdits(scene));
    redraw(find(".command"), drawCommand(scene));
  }

  function change(keys, focus) {
    state = { ...state, ...keys };
    find(".refusal").textContent = "";
    draw();
    keepAddress(id, state);
    if (focus) find(`[data-key="${focus}"]`).focus();
  }

  function openAddress() {
    let asked = state;
    try {
      asked = fromAddress(id, data, location.hash);
      find(".refusal").textContent = "";
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      find(".refusal").textContent =
        `The address was ignored: it lacks ${error.message} that fits this page.`;
    }
    state = asked ?? state;
    draw();
    if (!asked) return;
    root.closest("details")?.setAttribute("open", "");
    root.scrollIntoView();
  }

  find(".seed select").addEventListener("change", ({ target }) =>
    change({ seed: target.value, step: null }),
  );
  find(".training input").addEventListener("input", ({ target }) =>
    change({ step: seedOf(data, state).frames[target.value].step }),
  );
  find(".board").addEventListener("keydown", moveAlongRow);
  find(".board").addEventListener("focusin", keepTabStop);
  addEventListener("hashchange", openAddress);
  root.hidden = false;
  openAddress();
}

document.querySelectorAll(".explorer").forEach(start);
