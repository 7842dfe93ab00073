// Someone at the page, in the system's Chromium.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import fs from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { after, type TestContext } from "node:test";

import axe from "axe-core";
import { unzipSync } from "fflate";
import { chromium, type Browser, type BrowserContextOptions, type Locator, type Page } from "playwright-core";

import type { Tree } from "./models";
import { hostPage, type Host, type Hub } from "./servers";

export const WITH_WEBGPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"];
const WITHOUT_GPU = ["--disable-gpu"];
const ONLY_THIS_MACHINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const SCREENSHOTS = "../build/web-screenshots";

const browsers = new Map<string, Browser>();
after(() => Promise.all([...browsers.values()].map((browser) => browser.close())));

async function browserWith(flags: string[]): Promise<Browser> {
  const browser =
    browsers.get(flags.join()) ??
    (await chromium.launch({
      executablePath: execSync("command -v chromium || command -v chromium-browser || command -v google-chrome")
        .toString()
        .trim(),
      args: [...ONLY_THIS_MACHINE, ...flags],
    }));
  browsers.set(flags.join(), browser);
  return browser;
}

interface VisitOptions extends BrowserContextOptions {
  flags?: string[];
}

export class Visitor {
  private constructor(
    readonly page: Page,
    readonly host: Host,
    private readonly scratch: string,
  ) {}

  /** An exception on the page, or a breach of its security policy, fails the test. */
  static async arrive(context: TestContext, { flags = WITHOUT_GPU, ...options }: VisitOptions = {}): Promise<Visitor> {
    const scratch = await fs.mkdtemp(path.join(os.tmpdir(), "onnxq-web-"));
    const page = await (await browserWith(flags)).newPage({ reducedMotion: "reduce", ...options });
    const host = await hostPage(context);
    const faults: string[] = [];
    page.on("pageerror", ({ message }) => faults.push(message));
    page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
    context.after(async () => {
      await page.close();
      await fs.rm(scratch, { recursive: true });
      assert.deepEqual(faults, []);
    });
    page.context().setDefaultTimeout(300_000);
    await page.goto(host.url);
    return new Visitor(page, host, scratch);
  }

  /** Puts a folder on the visitor's disk, and returns its path. */
  async own(name: string, tree: Tree): Promise<string> {
    const root = path.join(await fs.mkdtemp(path.join(this.scratch, "disk-")), name);
    await fs.mkdir(root);
    for (const [file, content] of Object.entries(tree)) {
      await fs.mkdir(path.dirname(path.join(root, file)), { recursive: true });
      await fs.writeFile(path.join(root, file), content);
    }
    return root;
  }

  /** Drags from the desktop, through the browser's own input handling. */
  async drop(...files: string[]): Promise<void> {
    const session = await this.page.context().newCDPSession(this.page);
    for (const type of ["dragEnter", "dragOver", "drop"] as const) {
      await session.send("Input.dispatchDragEvent", {
        type,
        x: 150,
        y: 150,
        data: { items: [], files, dragOperationsMask: 1 },
      });
    }
  }

  async dropFolder(name: string, tree: Tree): Promise<void> {
    await this.drop(await this.own(name, tree));
  }

  async askHub(hub: Hub, model: string, token = ""): Promise<void> {
    const address = this.page.getByLabel("Address of the Hub");
    if (await address.isHidden()) await this.page.getByText("Revision, token or mirror").click();
    await address.fill(hub.url);
    await this.page.getByLabel("Access token").fill(token);
    await this.page.getByLabel("on the Hugging Face Hub").fill(model);
    await this.press("Download");
  }

  step(title: string): Locator {
    return this.page.getByRole("region", { name: title });
  }

  /** Waits for `goal`, but fails at once if the page reports a problem instead. */
  async reach(goal: Locator): Promise<Locator> {
    const alert = this.page.getByRole("alert");
    await goal.or(alert).first().waitFor();
    assert.deepEqual(await alert.allInnerTexts(), []);
    return goal;
  }

  async press(name: string | RegExp): Promise<void> {
    await this.page.getByRole("button", { name, exact: true }).click();
  }

  /** The page's one error message, once it has these words. */
  async problem(words: string): Promise<string> {
    return this.page.getByRole("alert").filter({ hasText: words }).innerText();
  }

  async make(...modes: string[]): Promise<void> {
    const step = await this.reach(this.step("Make it smaller"));
    for (const mode of ["q8", "q4", "q4f16", "fp16"]) {
      await step.getByRole("checkbox", { name: new RegExp(`^${mode} `) }).setChecked(modes.includes(mode));
    }
    await this.press(/^Make \d variant/);
    await this.reach(this.step("Save the result"));
  }

  async saveZip(act = () => this.press("Save as a zip")): Promise<Record<string, Uint8Array>> {
    const [download] = await Promise.all([this.page.waitForEvent("download"), act()]);
    return unzipSync(await fs.readFile(await download.path()));
  }

  /** Returns the words of each row of the tables. */
  async tryOut(act = () => this.press("Run the models")): Promise<string[]> {
    await act();
    await this.reach(this.page.getByText("The trial has finished"));
    return (await this.page.locator("tbody tr").allInnerTexts()).map((row) => row.replace(/\s+/g, " ").trim());
  }

  /** Checks that the page fits the window and passes axe's rules of accessibility, and saves a screenshot. */
  async look(name: string): Promise<void> {
    await this.page.screenshot({ path: path.join(SCREENSHOTS, `${name}.png`), fullPage: true, caret: "initial" });
    assert.ok(
      await this.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
      "it scrolls sideways",
    );
    await this.page.evaluate(axe.source);
    const { violations } = await this.page.evaluate<axe.AxeResults>("axe.run({ preload: false })");
    assert.deepEqual(
      violations.flatMap(({ help, nodes }) => nodes.map(({ html }) => `${help}: ${html}`)),
      [],
    );
  }
}
