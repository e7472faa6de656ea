// Names are users' text, so they only ever enter the page as textContent.
const buttons = [...document.querySelectorAll("button")];
const byId = (id) => document.getElementById(id);
let number = 0;

function show(state) {
  number = state.number;
  byId("question").hidden = !state.pair.length;
  byId("title").textContent = state.pair.length ? `Question ${number}: which is better?` : "Finished";
  byId("status").textContent = `Answers are saved at once to ${state.file}.`;
  state.pair.forEach(({ name, clip }, side) => {
    const [video, caption] = document.querySelectorAll("figure")[side].children;
    video.hidden = !clip;
    if (clip) video.src = clip;
    caption.textContent = name;
  });
  byId("bounds").replaceChildren();
  for (const cells of state.rows) {
    const row = byId("bounds").insertRow();
    for (const text of cells) row.insertCell().textContent = text;
  }
  for (const button of buttons) button.disabled = !state.pair.length;
}

async function request(path, options) {
  for (const button of buttons) button.disabled = true;
  try {
    show(await (await fetch(path, options)).json());
  } catch {
    byId("status").textContent = "rlx has stopped. Its terminal says why, and earlier answers are saved.";
  }
}

for (const button of buttons) {
  button.onclick = () => {
    byId("status").textContent = "Saving, and updating the bounds";
    const body = JSON.stringify({ number, choice: button.value });
    request("answer", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  };
}

document.onkeydown = (event) => {
  // A held key must not answer the next question too, and arrows on a focused video seek in it.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.tagName === "VIDEO") return;
  buttons.find((button) => button.dataset.key.toLowerCase() === event.key.toLowerCase())?.click();
};

request("state");
