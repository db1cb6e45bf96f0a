// Polls the loop, and says so when what is shown is no longer true.

import {getPicture, getStatus, Refusal, setToken} from "./connection.js";
import {Editor} from "./editor.js";
import {drawBoxes, drawShapes} from "./overlay.js";
import {element, show, showCards, showPresent, showTools} from "./panel.js";

const SILENCE_SECONDS = 2;
const now = () => performance.now() / 1000;
const editor = new Editor(element("stage"), render);
let status, refusal, shownKey;
let answeredAt = now(), pictureAt = now();  // the second is when the loop finished the picture on show

function render() {
  drawShapes(editor);
  showTools(editor);
  showCards(editor, status?.counts);
}

// Returns the page's class, a word, and a sentence.
function verdict() {
  const silence = now() - answeredAt, age = now() - pictureAt;
  if (status?.end === "finished") return ["ended", "Ended", "The video has ended. These are its final counts."];
  if (status?.end) return ["stale", "Stopped", "The loop was stopped. This picture is old."];
  if (refusal) return ["stale", "Locked", refusal];
  if (silence > SILENCE_SECONDS) {
    return ["stale", "No answer", `The loop has not answered for ${Math.floor(silence)} s. Retrying.`];
  }
  if (status?.outage) return ["stale", "No camera", `The camera ${status.outage}. Retrying.`];
  if (!status?.size) return ["waiting", "Waiting", "Waiting for the first frame."];
  if (age > status.stale_after) return ["stale", "Stale", `There has been no new picture for ${Math.floor(age)} s.`];
  return ["live", "Live", ""];
}

function showVerdict() {
  const [kind, word, sentence] = verdict();
  for (const name of ["live", "stale"]) document.body.classList.toggle(name, name === kind);
  show("state", word);
  show("problem", sentence);
}

async function showPicture(news) {
  const picture = element("picture"), old = picture.src, next = new Image();
  next.src = URL.createObjectURL(await getPicture(news.frame));
  await next.decode();
  picture.src = next.src;
  URL.revokeObjectURL(old);
  element("stage").style.setProperty("--shape", news.size[0] / news.size[1]);
  drawBoxes(news);
  show("fps", `${news.fps.toFixed(1)} fps`);
  show("latency", `${news.latency_ms.toFixed(1)} ms latency`);
  show("dropped", `${news.dropped} dropped`);
}

async function refresh() {
  const edits = editor.edits;
  status = await getStatus();
  [answeredAt, refusal] = [now(), null];
  show("source", status.source);
  show("warnings", status.warnings.map(text => `${text[0].toUpperCase()}${text.slice(1)}.`).join("\n"));
  element("unlock").hidden = status.may_edit;
  editor.receive(status, edits);
  showPresent(status.counts);
  showCards(editor, status.counts);
  const key = `${status.frame} ${status.time}`;
  if (!status.size) pictureAt = answeredAt;
  if (status.size && key !== shownKey && !document.hidden) {
    await showPicture(status);
    [shownKey, pictureAt] = [key, answeredAt - status.age];
  }
}

async function poll() {
  let pause = document.hidden ? 1000 : 40;
  try {
    await refresh();
  } catch (error) {
    refusal = error instanceof Refusal ? error.message : null;
    if (refusal) element("unlock").hidden = false;
    if (status?.end) editor.allow(false);
    pause = 500;
  }
  showVerdict();
  setTimeout(poll, pause);
}

element("unlock").onsubmit = event => {
  event.preventDefault();
  setToken(element("token").value.trim());
  element("token").value = "";
};
new ResizeObserver(render).observe(element("stage"));
setInterval(showVerdict, 200);
poll();
