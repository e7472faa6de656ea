// Names are users' text, so they only ever enter the page as textContent.
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const videos = all(".pair video");
const HOLD_MS = 800; // on the last frames, before both clips start again

let state = null;
let asked = null; // it stays until this tab acts, so that no answer lands on a question that was not seen
let turn = null;
let posting = false, posts = 0, reached = true, finishing = false, paused = false, endedAt = null;

const playing = () => videos.filter((video) => !video.hidden);
const say = (text) => (byId("notice").textContent = text);

function ask(question) {
  asked = question;
  if (question) byId("posterior").open = false;
  byId("question").hidden = !question;
  videos.forEach((video, side) => {
    const clip = question?.clips[side];
    const [, mark, caption] = video.parentElement.children;
    video.hidden = !clip;
    if (clip) video.src = clip.url;
    mark.hidden = true;
    mark.textContent = clip?.ending ?? "";
    caption.textContent = question?.names?.[side] ?? "";
  });
  byId("player").hidden = !playing().length;
  paused = false;
  endedAt = null;
}

function show(next, acted) {
  const over = next.done || next.closed;
  const justOver = over && !(state?.done || state?.closed);
  state = next;
  if (acted || over || !asked) {
    if (acted || asked || next.question) ask(over ? null : next.question);
    turn = next.turn;
  } else if (next.turn !== turn) {
    say("This question is stale: another tab has moved on. Any answer here only brings the current one.");
  }
  if (justOver) byId("posterior").open = true;
  const waiting = next.drawing ? "Drawing the clips…" : "Waiting for the next question…";
  byId("title").textContent = next.done ? "Finished" : over ? "Stopped" : asked ? "Which is better?" : waiting;
  const of = next.wanted ? ` of ${next.wanted}` : "";
  byId("count").textContent = `${next.answered}${of} answer${(next.wanted ?? next.answered) === 1 ? "" : "s"}`;
  Object.assign(byId("progress"), { hidden: !next.wanted, max: next.wanted || 1, value: next.answered });
  byId("note").textContent = next.note;
  if (next.closed) say("rlx has stopped, and your answers are saved. You may close this tab.");

  const policy = byId("policy").lastElementChild;
  byId("policy").hidden = !next.policy;
  if (next.policy && policy.getAttribute("src") !== next.policy.url) policy.src = next.policy.url;

  byId("posterior").hidden = !next.bounds.length && !next.bounds_note;
  byId("warning").hidden = over;
  byId("why").textContent = next.bounds_note;
  const table = JSON.stringify(next.bounds);
  if (byId("bounds").shown !== table) {
    byId("bounds").shown = table;
    byId("bounds").replaceChildren();
    for (const cells of next.bounds) {
      const row = byId("bounds").insertRow();
      for (const text of cells) row.insertCell().textContent = text;
    }
  }
  tick();
}

// Both clips share one clock: they start together, and the shorter holds its last frame.
function tick() {
  const clips = playing();
  const loaded = clips.every((video) => video.readyState >= video.HAVE_METADATA);
  const live = state && reached && !state.closed && !posting;
  for (const button of all("button[value]")) {
    const possible = ["undo", "finish"].includes(button.value) || (asked && loaded);
    button.disabled = !(live && possible);
  }
  byId("pause").firstChild.textContent = paused ? "Play" : "Pause";
  if (!asked || !clips.length || !loaded) return;
  const longest = clips.reduce((one, other) => (other.duration > one.duration ? other : one));
  byId("time").max = longest.duration;
  if (!paused) byId("time").value = longest.currentTime;
  const running = !paused && clips.every((video) => video.ended || video.readyState >= video.HAVE_FUTURE_DATA);
  for (const video of clips) {
    const atEnd = video.currentTime >= video.duration;
    video.nextElementSibling.hidden = !atEnd;
    if (!running) video.pause();
    else if (video.paused && !atEnd) video.play().catch(() => {});
  }
  endedAt = !paused && longest.currentTime >= longest.duration ? (endedAt ?? performance.now()) : null;
  if (endedAt && performance.now() - endedAt > HOLD_MS) seek(0);
}

function seek(time) {
  for (const video of playing()) video.currentTime = Math.min(time, video.duration);
}

async function request(path, options) {
  try {
    const next = await (await fetch(path, options)).json();
    if (!reached) say("");
    reached = true;
    return next;
  } catch {
    reached = false;
    say("rlx does not respond. If it has stopped, its terminal says why. Earlier answers are saved.");
  }
}

async function poll() {
  const before = posts;
  const next = posting ? null : await request("state");
  if (next && before === posts) show(next, false);
  if (!state?.closed) setTimeout(poll, asked || !reached ? 500 : 100);
}

async function act(choice) {
  finishing = choice === "finish" && !finishing && !state.done;
  if (finishing) return say("Press Finish again to be asked no more.");
  posting = true;
  posts += 1;
  tick();
  const body = JSON.stringify({ turn, id: asked?.id, choice });
  const next = await request("answer", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  posting = false;
  if (!next) return;
  say(next.notice);
  show(next, true);
}

for (const button of all("button[value]")) {
  // The second half of a double click must not answer the next question.
  button.onclick = (event) => (event.detail > 1 && button.closest(".answers")) || act(button.value);
}
for (const each of [byId("pause"), ...videos]) each.onclick = () => (paused = !paused);
byId("time").oninput = (event) => {
  paused = true;
  seek(event.target.valueAsNumber);
};
document.onkeydown = (event) => {
  const button = all("button").find((each) => each.dataset.key.toLowerCase() === event.key.toLowerCase());
  if (!button || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat) button.click(); // a held key must not answer the next question too
};

setInterval(tick, 40);
poll();
