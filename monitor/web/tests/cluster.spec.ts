// The demo has no NATS, so plant's replies are made to look like a worker's.

import type { Page } from "@playwright/test";
import { expect, test } from "./designing";

const shard = (number: number) => ({
  number,
  state: ["done", "running"][number - 1] ?? "queued",
  worker: number < 3 ? "plant-2" : null,
  attempts: number < 3 ? number : 0,
  files: 0,
  rows: number < 3 ? 1200 : 0,
  bytes: 0,
});
const shards = Array.from({ length: 256 }, (_, index) => shard(index + 1));
const work = { name: "reports", run: 7, worker: "plant-2", shard_count: 300, shards_done: 1, shards };
const workers = [
  { name: "plant", is_alive: true, busy: 0, slots: 2, differs_in: [] },
  { name: "plant-2", is_alive: true, busy: 1, slots: 2, differs_in: ["<b>stock</b>"] },
  { name: "plant-3", is_alive: false, busy: 0, slots: 2, differs_in: [] },
];

const amend = <T>(page: Page, url: string, change: (reply: T) => object) =>
  page.route(url, async (route) => route.fulfill({ json: change((await (await route.fetch()).json()) as T) }));

const joinCluster = (page: Page, problem: () => string | null = () => null) =>
  amend<{ heartbeat: object }>(page, "**/api/v1/nodes/plant", (node) => ({
    ...node,
    heartbeat: { ...node.heartbeat, cluster: { name: "works", problem: problem(), workers, jobs: [work] } },
  }));

test.afterEach(({ page }) => page.unrouteAll({ behavior: "ignoreErrors" }));

test("a worker shows its cluster, and the shards of a run that another leads", async ({ page }) => {
  type Summary = { job: { name: string } };
  const shared = (it: Summary) =>
    it.job.name === work.name
      ? { ...it, state: "running", job: { ...it.job, is_in_cluster: true }, cluster: work }
      : it;
  let problem: string | null = null;
  await joinCluster(page, () => problem);
  await amend(page, "**/api/v1/nodes/plant/jobs/reports", shared);
  await amend<{ items: Summary[] }>(page, "**/api/v1/jobs?*", (list) => ({ ...list, items: list.items.map(shared) }));

  await page.goto("#/nodes/plant");
  const cluster = page.getByRole("region", { name: "Cluster" });
  await expect(cluster.getByRole("row", { name: "plant-2 Up 1 of 2 busy" })).toBeVisible();
  await expect(cluster.getByRole("row", { name: "plant-3 Down" })).toBeVisible();
  await expect(cluster).toContainText("plant-2 has another file for job <b>stock</b>");
  await expect(page.getByRole("progressbar", { name: "1 of 300 shards done" })).toBeVisible();

  await page.getByRole("link", { name: "reports", exact: true }).click();
  await expect(cluster).toContainText(/Led by plant-2\s*1 of 300 shards done\s*Only the first 256/);
  await expect(cluster.getByRole("row", { name: "2 Running plant-2 2 1,200 rows" })).toBeVisible();

  problem = "NATS refuses the login";
  await page.reload();
  await expect(page.getByText(problem)).toBeVisible();
  await expect(cluster).toBeHidden();
});

test("the designer shares a job, and keeps it shared when its source changes", async ({ page, bench }) => {
  await joinCluster(page);
  await page.goto("/#/designer/plant");
  await bench.box("Source").click();
  await bench.form.getByText("Cluster", { exact: true }).click();
  await bench.field("Share this job among the cluster's workers").click();
  await bench.fill("Shards of each run", "16");
  await bench.form.getByRole("radio", { name: "Files", exact: true }).click();
  await bench.button("TOML").click();
  await expect(bench.code).toContainText(/cluster = true\s*shards = 16.*path = /);
});
