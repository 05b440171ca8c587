
const root = document.documentElement, runs = [...document.querySelectorAll(".run")];
let timeline = null;

function chooseFinding(run, chosen) {
  for (const button of run.querySelectorAll(".finding button")) button.setAttribute("aria-pressed", button === chosen);
  timeline?.highlight(chosen?.closest(".finding").dataset.cause ?? "");
}

// The URL fragment names the run, so that it can be linked to. Only that run's timeline is built.
function openRun() {
  const open = runs.find((run) => `#${run.id}` === location.hash) ?? runs[0];
  timeline?.close();
  timeline = null;
  if (!open) return;
  for (const run of runs) run.hidden = run !== open;
  for (const link of document.querySelectorAll(".links a")) link.ariaCurrent = link.hash === `#${open.id}` ? "true" : null;
  chooseFinding(open, null);
  const section = open.querySelector(".timeline");
  if (section) timeline = new Timeline(section, JSON.parse(open.querySelector("script").textContent));
}

document.addEventListener("click", (event) => {
  const button = event.target.closest(".finding button");
  if (!button) return;
  const choose = button.ariaPressed !== "true";
  chooseFinding(button.closest(".run"), choose ? button : null);
  if (choose && timeline.section.getBoundingClientRect().top > innerHeight - 200) timeline.section.scrollIntoView();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && timeline?.cause) chooseFinding(timeline.section.closest(".run"), null);
});

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () => root.classList.toggle("dark", prefersDark.matches);
prefersDark.addEventListener("change", followSystem);
document.getElementById("theme").addEventListener("click", () => root.classList.toggle("dark"));
addEventListener("hashchange", openRun);
for (const type of ["scroll", "resize"]) addEventListener(type, () => timeline?.paintNearScreen());
addEventListener("beforeprint", () => timeline?.shown().forEach((track) => timeline.paint(track)));

root.classList.add("live");
followSystem();
openRun();
