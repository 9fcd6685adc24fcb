// Browser scenarios for the board. `tests/e2e/interfaces/board.rs` sets up the environment of each, and checks the log afterwards.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { openBoard, runQd } from "./browser.mjs";

const { browser, context, page, link, pageErrors } = await openBoard();
const origin = new URL(link).origin;
const navigate = (route) => page.goto(`${origin}/#${route}`);
const waitForText = (text, within = page) => within.getByText(text).first().waitFor();
const clickButton = (name) => page.getByRole("button", { name }).click();
const clickLink = (name) => page.getByRole("link", { name }).first().click();
const getColumn = (name) => page.getByRole("region", { name });
const releaseBarrier = (name) => writeFileSync(`${process.env.MARKS}/${name}`, "");

async function listenOn(port, requests) {
  const server = createServer((request, response) => {
    requests.push(request);
    response.end("[]");
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return server;
}

const scenarios = {
  async taskLifecycle() {
    await waitForText("No tasks yet");
    await page.keyboard.press("n");
    await page.getByLabel("What should be done?").fill("Greet the world");
    await page.getByText("More").click();
    await page.getByLabel("Id", { exact: true }).fill("t");
    await clickButton("Add task");
    await waitForText("Looking around");
    await page.getByLabel("Steer the worker").fill("Be polite");
    await page.keyboard.press("Enter");
    await waitForText("Be polite");

    await clickLink("Crew");
    await waitForText("Greet the world", getColumn("Under way"));
    releaseBarrier("go");
    await waitForText("Greet the world", getColumn("Needs you"));
    await clickLink("Review the change");
    await page.locator(".added .keyword", { hasText: "fn" }).waitFor();
    const firstCommit = runQd("show", "t").commit.slice(0, 10);
    await clickButton("Comment on line 1");
    await page.keyboard.type("Name it better");
    await page.reload();
    assert.equal(await page.locator(".comment").inputValue(), "Name it better");
    await clickButton("Send to the worker");

    await waitForText("the task has a newer commit");
    await clickButton(`Approve ${firstCommit}`);
    await waitForText(firstCommit, page.getByRole("alert"));
    assert.equal(runQd("show", "t").status, "blocked");
    await clickLink("Show");
    await waitForText("better");
    await clickButton(/^Approve/);
    await waitForText("Merged");

    await clickLink("History");
    await page.getByRole("slider").focus();
    await page.keyboard.press("Home");
    await waitForText("Event 1 of");
    await page.keyboard.press("ArrowRight");
    await waitForText("Event 2 of");
    await waitForText("In working");
    await clickButton("Fork from here");
    await page.waitForURL((url) => !url.hash.includes("/t/"));
  },

  async htmlEscaping() {
    const expectedByRoute = { "/": "title", "/tasks/t": "said", "/tasks/t/diff": "code", "/tasks/t/history": "title", "/tasks/s/report": "report", "/fleet": "title", "/watches": "note" };
    for (const [route, expected] of Object.entries(expectedByRoute)) {
      await navigate(route);
      await waitForText(`<img src=${expected}`);
      assert.equal(await page.locator("main img, main script").count(), 0, route);
    }
  },

  async restart() {
    await page.getByLabel("Message the mate").fill("Half a thought");
    runQd("down");
    await waitForText("Reconnecting");
    // A server that binds the port while the daemon is down must not receive the key.
    const requests = [];
    const otherServer = await listenOn(new URL(origin).port, requests);
    await waitForText("for a login link");
    otherServer.close().closeAllConnections();
    assert.notEqual(requests.length, 0);
    for (const request of requests) {
      assert(!request.headers.authorization, request.url);
    }

    runQd("add", "While away", "--id", "t");
    await waitForText("While away");
    assert.equal(await page.getByLabel("Message the mate").inputValue(), "Half a thought");
  },

  async delegatedTask() {
    await waitForText("with ops", getColumn("Needs you"));
    await navigate("/tasks/t");
    const getTop = async (text) => (await getColumn("Transcript").getByText(text).first().boundingBox()).y;
    assert((await getTop("Painting")) < (await getTop("Reported done")));
  },

  async crossOriginCookie() {
    const requests = [];
    const server = await listenOn(0, requests);
    const other = await context.newPage();
    await other.goto(`http://127.0.0.1:${server.address().port}/`);
    const { cookie } = requests[0].headers;
    assert.match(cookie, /^qd-/);
    await other.evaluate((url) => fetch(url, { method: "POST", mode: "no-cors", credentials: "include" }), `${origin}/v1/shutdown`);
    for (const path of ["/v1/tasks", "/board/stream?place=/"]) {
      for (const authorization of ["", "Board x", `Board ${cookie.split("=")[1]}`]) {
        assert.equal((await fetch(origin + path, { headers: { cookie, origin, authorization } })).status, 401);
      }
      const authorization = `Board ${await page.evaluate(() => localStorage.getItem("key"))}`;
      assert.equal((await fetch(origin + path, { headers: { authorization } })).status, 401);
      assert.equal((await fetch(origin + path, { headers: { authorization, cookie } })).status, 200);
    }
    const second = await (await browser.newContext()).newPage();
    await second.goto(link);
    await waitForText("for a login link", second);
  },

  async chat() {
    await clickButton("Dismiss: Nag");
    await page.getByLabel("Attach files").setInputFiles({ name: "plan.txt", mimeType: "text/plain", buffer: Buffer.from("The plan") });
    await page.getByLabel("Message the mate").fill("Look");
    await page.keyboard.press("Enter");
    await page.locator("#partial-reply strong", { hasText: "Thinking" }).waitFor();
    releaseBarrier("reply");
    await waitForText("Aye 1");
    await clickButton(/^Docs/);
    await waitForText("Aye 2");
    await getColumn("Needs you").getByRole("button", { name: "Tabs" }).click();
    await waitForText("Aye 3");
  },

  async files() {
    const path = `${process.env.QD_HOME}/workflows/mine.toml`;
    const editor = page.getByLabel("workflows/mine.toml");
    await clickLink("Files");
    await page.getByLabel("A new file's path").fill("workflows/mine.toml");
    await clickButton("New");
    await editor.fill("start = 'a'\nstates.a.on.go = 'edn'\nstates.end.end = 'done'\n");
    await clickButton("Save");
    await waitForText("did you mean `end`?");
    const validWorkflow = "start = 'a'\nstates.a.end = 'done'\n";
    await editor.fill(validWorkflow);
    await clickButton("Save");
    await page.waitForURL(/version=[0-9a-f]{16}/);
    await page.locator("[name=version]:not([value=none])").waitFor();

    await editor.fill(`# Mine\n${validWorkflow}`);
    await clickLink("Crew");
    writeFileSync(path, `# Theirs\n${validWorkflow}`);
    await clickLink("Files");
    await clickLink("mine.toml");
    await waitForText("has changed since you opened it");
    await clickButton("Save");
    await waitForText("has changed", page.locator("output"));
    assert.match(readFileSync(path, "utf8"), /Theirs/);
    await clickButton("Overwrite it");
    await page.getByRole("button", { name: "Overwrite it" }).waitFor({ state: "detached" });
    assert.match(readFileSync(path, "utf8"), /Mine/);
  },

  async drafts() {
    await waitForText("rm `cat list`");
    await page.getByLabel("Your answer").fill("For the first");
    runQd("answer", "ask", "Go on");
    await waitForText("Second?");
    assert.equal(await page.getByLabel("Your answer").inputValue(), "");

    await clickLink("New task");
    await page.getByLabel("Project").first().selectOption("");
    await page.reload();
    assert.equal(await page.locator("#project").inputValue(), "");

    await navigate("/tasks/t/diff");
    await waitForText("changes are not shown: blob");
    await waitForText("text␍");
    await clickButton("Comment on line 1");
    await page.keyboard.type("On the small one");
    await clickLink(/Show its \d+ lines/);
    await page.locator(".detached-comment").waitFor();
    const intercepted = Promise.withResolvers();
    await page.route("**/board/review", (route) => intercepted.resolve(route));
    await page.getByLabel("A comment on the whole change").fill("Sent");
    await page.keyboard.press("Control+Enter");
    const request = await intercepted.promise;
    await page.keyboard.type("Later");
    await request.continue();
    await page.locator(".comment").waitFor({ state: "detached" });
    assert.equal(await page.getByLabel("A comment on the whole change").inputValue(), "Later");
  },

  async doubleClick() {
    const buttons = getColumn("Needs you").getByRole("button", { name: "done" });
    await buttons.nth(2).waitFor();
    await buttons.first().click({ trial: true });
    const bounds = await buttons.first().boundingBox();
    const clickFirstPosition = () => page.mouse.click(bounds.x + bounds.width / 2, bounds.y + bounds.height / 2);
    await page.evaluate(() => {
      window.submitCount = 0;
      document.addEventListener("submit", () => window.submitCount++);
    });
    // The page's timers are paused, so the second click is early however slow the machine is.
    await page.clock.install({ time: 0 });
    await page.clock.pauseAt(3_600_000);

    await clickFirstPosition();
    await buttons.nth(2).waitFor({ state: "detached" });
    assert.deepEqual(await buttons.first().boundingBox(), bounds, "the next card's button must be under the pointer");
    await page.clock.runFor(200);
    await clickFirstPosition();
    assert.equal(await page.evaluate(() => window.submitCount), 1);

    await page.clock.runFor(1000);
    await clickFirstPosition();
    await buttons.nth(1).waitFor({ state: "detached" });
  },

  async accessibility() {
    await waitForText(/resets in \d/);
    await clickLink("Quota");
    await waitForText("60% left");
    await clickLink("Watches");
    await page.locator("#watch-news").getByRole("button", { name: "Run now" }).click();
    await waitForText("Fair winds");
    await page.getByRole("switch", { name: "news" }).click();
    await page.getByRole("switch", { name: "news", checked: false }).waitFor();

    await page.setViewportSize({ width: 375, height: 800 });
    for (const route of ["/", "/new", "/tasks/t", "/tasks/t/history", "/fleet", "/quota", "/watches", "/files?path=config/config.toml"]) {
      await navigate(route);
      await page.reload();
      await page.locator("h1").waitFor({ state: "attached" });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, route);
      assert.doesNotMatch(await page.locator("main").ariaSnapshot(), /- (button|textbox|combobox|slider|switch|link):?$/m, route);
    }
  },
};

try {
  await scenarios[process.argv[4]]();
  assert.deepEqual(pageErrors, []);
} catch (error) {
  console.error(error, pageErrors, await page.locator("body").innerText());
  process.exitCode = 1;
}
await browser.close();
process.exit();
