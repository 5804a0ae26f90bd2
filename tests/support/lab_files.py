"""Trials written as each lab program writes them, and the options that its files need.

A trial is a row of `simulate` with its `rt` in whole ms, or None for a timeout, a `session`,
a `text` that was on the screen, and whether it is `practice`.
"""

import json

DEADLINE = 5000


def _table(records, cell, names, mark=",", end="\n"):
    lines = [names, *([record.get(name, "") for name in names] for record in records)]
    return "".join(mark.join(cell(str(value)) for value in line) + end for line in lines)


def _names(records, rng):
    names = list(dict.fromkeys(name for record in records for name in record))
    return rng.sample(names, len(names))


def _key(trial):
    return "f" if (trial["match"] == "same") == bool(trial["correct"]) else "j"


def psychopy(trials, rng):
    """Quotes go round a cell with a comma or a new line, and nothing is escaped."""
    records = [{"welcome.started": 0.01, "participant": trials[0]["participant"]}]
    for each in trials:
        loop, timed = "prac_trials" if each["practice"] else "trials", each["rt"] is not None
        records.append(
            {name: each[name] for name in ("participant", "trial_type", "match", "text")}
            | {"session": f"{each['session']:03}", "blocks.thisN": each["block"]}
            | {f"{loop}.thisN": each["trial"] - 1, "iti": round(rng.uniform(0.4, 0.9), 3)}
            | {"key_resp.keys": _key(each) if timed else None, "key_resp.corr": each["correct"]}
            | {"key_resp.rt": each["rt"] / 1000 if timed else ""}
        )

    def cell(text):
        return f'"{text}"' if "," in text or "\n" in text else text

    text = "\ufeff" + _table(records, cell, _names(records, rng), end=",\n")
    return text, {"skip": {"prac_trials.thisN": "*"}}


def opensesame(trials, rng):
    """A timeout is an error at the deadline. Every cell is quoted, with backslashes inside."""
    records = [
        {name: each[name] for name in ("block", "trial_type", "match", "correct", "text")}
        | {"subject_nr": each["participant"], "session_nr": each["session"], "acc": "undefined"}
        | {"response": each["rt"] and _key(each), "response_time": each["rt"] or DEADLINE + 0.4}
        | {"practice": "yes" if each["practice"] else "no", "count_practice_loop": 0}
        for each in trials
    ]
    text = _table(records, lambda t: '"' + t.replace('"', '\\"') + '"', _names(records, rng))
    return text, {"skip": {"practice": "yes"}}


def eprime(trials, rng):
    """Tabs and no quotes, below a line with the file's name. A timeout's time is 0."""
    records = [
        {"Subject": each["participant"], "Session": each["session"], "Block": each["block"]}
        | {"Trial": each["trial"], "TrialType": each["trial_type"], "Match": each["match"]}
        | {"Running[Trial]": "Prac" * each["practice"] + "TrialList", "SessionDate": "05-04-2021"}
        | {"Probe.ACC": each["correct"], "Probe.RT[Trial]": each["rt"] or 0, "Cue.ITI": "NULL"}
        | {"Probe.RESP": _key(each) if each["rt"] else "", "Text": each["text"].replace("\n", " ")}
        for each in trials
    ]
    text = _table(records, str, _names(records, rng), "\t", "\r\n")
    return "C:\\lab\\refback.edat3\r\n" + text, {"skip": {"Running[Trial]": "PracTrialList"}}


def _events(trials):
    events = []
    for each in trials:
        event = {"subject": each["participant"], "SessionNr": each["session"], "rt": None}
        event |= {"trial_type": "html-keyboard-response", "stimulus": "<p>+</p>", "response": None}
        events += [
            event,
            event
            | {name: each[name] for name in ("block", "match", "rt")}
            | {"frame": each["trial_type"], "stimulus": f'<p class="cue">{each["text"]}</p>'}
            | {"response": each["rt"] and _key(each), "correct": bool(each["correct"])}
            | {"phase": "practice" if each["practice"] else "main"},
        ]
    options = {"columns": {"trial_type": "frame"}, "skip": {"phase": "practice"}}
    return [event | {"trial_index": index} for index, event in enumerate(events)], options


def jspsych(trials, rng):
    """A row for every screen, with the plugin's name as its `trial_type`."""
    events, options = _events(trials)

    def cell(text):
        text = {"None": "null", "True": "true", "False": "false"}.get(text, text)
        return '"' + text.replace('"', '""') + '"'

    return _table(events, cell, _names(events, rng), end="\r\n"), options


def jspsych_json(trials, rng):
    events, options = _events(trials)
    return json.dumps(events, indent=rng.choice([None, "\t"])), options


def gorilla(trials, rng):
    """A row for every screen, each with the spreadsheet's columns. A timeout has its own zone."""
    records = [{"Trial Number": "BEGIN TASK"}]
    for each in trials:
        screen = {"Participant Private ID": each["participant"], "Trial Number": each["trial"]}
        screen |= {name: each[name] for name in ("session", "block", "trial_type", "match", "text")}
        screen |= {"display": "practice" if each["practice"] else "task", "Correct": 0}
        answer = {"Zone Type": "timelimit_screen", "Reaction Time": DEADLINE + 1.3}
        if each["rt"]:
            answer = {"Zone Type": "response_keyboard", "Reaction Time": each["rt"]}
            answer |= {"Response": _key(each), "Correct": each["correct"]}
        fixation = {"Zone Type": "fixation", "Reaction Time": round(rng.uniform(249, 251), 1)}
        records += [
            screen | fixation | {"Screen Number": 1},
            screen | answer | {"Screen Number": 2},
        ]
    records.append({"Trial Number": "END TASK", "Reaction Time": 600_000})
    text = _table(records, lambda t: '"' + t.replace('"', '""') + '"', _names(records, rng))
    return text + "END OF FILE\n", {"skip": {"display": "practice"}, "only": {"Screen Number": 2}}


def r_csv2(trials, rng):
    """write.csv2: row names under an empty name, quoted text, decimal commas and NA."""
    records = [
        {name: f'"{each[name]}"' for name in ("participant", "trial_type", "match")}
        | {name: each[name] for name in ("session", "block", "trial")}
        | {'""': f'"{number}"', "text": '"' + each["text"].replace('"', '""') + '"'}
        | {name: str(bool(each[name])).upper() for name in ("correct", "practice")}
        | {"rt": str(each["rt"] / 1000).replace(".", ",") if each["rt"] else "NA"}
        for number, each in enumerate(trials, start=1)
    ]
    return _table(records, str, _names(records, rng), ";"), {"skip": {"practice": True}}


# R's objects, in the text form of its own files. The first number is the type, with flags.
R_FUNCTION = "1027\n253\n254\n254\n"


def r_vector(values, **attributes):
    """Of text, whole numbers or decimals, where None is NA. `kind` stands for R's `class`."""
    example = next((value for value in values if value is not None), "")
    if isinstance(example, str):
        return _r_object(16, [_r_text(value) for value in values], attributes)
    items = [f"{'NA' if value is None else value}\n" for value in values]
    return _r_object(13 if isinstance(example, int) else 14, items, attributes)


def r_frame(columns, rows):
    names, vectors = zip(*columns, strict=True)
    attributes = {"names": names, "kind": ["data.frame"], "row.names": [None, -rows]}
    return _r_object(19, vectors, attributes)


def r_workspace(**objects):
    return "RDA2\nA\n2\n262912\n131840\n" + _r_pairs(objects)


def _r_object(kind, items, attributes):
    flags = kind + 256 * ("kind" in attributes) + 512 * bool(attributes)
    named = {name.replace("kind", "class"): r_vector(each) for name, each in attributes.items()}
    return f"{flags}\n{len(items)}\n{''.join(items)}" + (_r_pairs(named) if named else "")


def _r_pairs(objects):
    return "".join(f"1026\n1\n{_r_text(name)}{each}" for name, each in objects.items()) + "254\n"


def _r_text(text):
    return "9\n-1\n" if text is None else f"262153\n{len(text)}\n{text}\n"
