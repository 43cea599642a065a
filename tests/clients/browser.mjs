// One page in Chromium. Each line of input is a command, answered by the page's text and all that has gone wrong.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const args = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
const browser = await chromium.launch({ executablePath: process.argv[2], args });
const page = await browser.newPage();
const faults = [];
page.on("pageerror", (error) => faults.push(String(error)));
await page.route(
  (url) => url.hostname !== "127.0.0.1",
  (route) => (faults.push(`It asked for ${route.request().url()}`), route.abort()),
);

const commands = {
  open: (url) => page.goto(url),
  reload: () => page.reload(),
  async send(text) {
    await page.getByRole("textbox").fill(text);
    await page.getByRole("textbox").press("Enter");
  },
  click: (selector) => page.locator(selector).click(),
  see: (text) => page.getByText(text).first().waitFor(),
  lose: (selector) => page.locator(selector).waitFor({ state: "hidden" }),
};
for await (const line of createInterface({ input: process.stdin })) {
  const [command, ...words] = JSON.parse(line);
  await commands[command](...words).catch((error) => faults.push(String(error)));
  process.stdout.write(JSON.stringify({ faults, text: await page.innerText("body") }) + "\n");
}
await browser.close();
