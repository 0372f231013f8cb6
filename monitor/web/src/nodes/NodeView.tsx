import { Plus } from "lucide-react";
import { useRefusal, type Schemas } from "../api";
import { useNode, useOverview } from "../api/queries";
import { OutOfTouch, Workers } from "../cluster/Workers";
import { CommandButton } from "../commands/CommandButton";
import { Commands, PendingCommands } from "../commands/Commands";
import { useFormat } from "../i18n";
import { Deliveries } from "../jobs/Deliveries";
import { JobTable } from "../jobs/JobTable";
import { useText as useJobText } from "../jobs/text";
import { Logs } from "../logs/Logs";
import { href } from "../router";
import { Ago, Badge, Card, Facts, LinkButton, Loaded, Notice, Page, Prose, Tabs, useTab } from "../ui";
import { Inboxes } from "./Inboxes";
import { HealthBadge, isHeard, SilenceNotice, Spool } from "./labels";
import { GapNotice, Unconfirmed } from "./OneWay";
import { useText } from "./text";
import { Links, Queues } from "./Traffic";

type Detail = Schemas["NodeDetail"];

/** In seconds. Less than this may be the heartbeat's way through the relays. */
const CLOCK_WORTH_SAYING = 60;

export function NodeView({ name }: { name: string }) {
  const [text, jobText] = [useText(), useJobText()];
  const query = useNode(name);
  const node = query.data?.summary;
  const isMonitor = useOverview().data?.monitor === name;
  const mayNotEdit = useRefusal("edit", node);

  const badges = node && (
    <>
      <HealthBadge health={node.health} />
      {node.is_braked && <Badge tone="bad">{text.braked}</Badge>}
      {isMonitor && <Badge>{text.monitor}</Badge>}
    </>
  );
  const actions = node && (
    <>
      <LinkButton icon={Plus} href={href(["designer", name])} refusal={mayNotEdit}>
        {jobText.newJob}
      </LinkButton>
      <CommandButton
        node={name}
        subject={name}
        verb={node.is_braked ? "releaseNode" : "brakeNode"}
        action={{ action: node.is_braked ? "resume" : "pause" }}
      />
    </>
  );
  return (
    <Page title={name} trail={[{ name: text.title, href: href(["nodes"]) }]} badges={badges} actions={actions}>
      <Loaded query={query}>{(detail) => <Body detail={detail} />}</Loaded>
    </Page>
  );
}

function Body({ detail }: { detail: Detail }) {
  const text = useText();
  const { summary: node, heartbeat } = detail;
  const { name } = node;
  const tabs = useTab(text.tabs);
  return (
    <>
      <Warnings detail={detail} />
      <PendingCommands node={name} />
      {heartbeat && (
        <div className={isHeard(node) ? "stack" : "stack outdated"}>
          <Card>
            <Facts
              facts={[
                [text.heard, node.heard && <Ago time={node.heard} />],
                [text.started, <Ago time={heartbeat.started} />],
                [text.spool, <Spool node={node} />],
                [text.may, text.permissions[heartbeat.monitor_may]],
                [text.routes, <code>{heartbeat.routes_hash}</code>],
                [text.timeZone, heartbeat.time_zone],
                [text.version, heartbeat.version],
              ]}
            />
          </Card>
          <div className="columns short">
            <Links node={node} links={heartbeat.links} />
            <Queues node={node} />
          </div>
          {heartbeat.cluster && <Workers node={name} cluster={heartbeat.cluster} />}
          {heartbeat.unconfirmed && <Unconfirmed streams={heartbeat.unconfirmed} />}
        </div>
      )}
      <Tabs label={name} {...tabs} />
      {tabs.value === "jobs" && (
        <Card flush>
          <JobTable filter={{ node: name }} />
        </Card>
      )}
      {tabs.value === "inboxes" && (
        <Inboxes node={name} inboxes={heartbeat?.inboxes ?? []} exports={heartbeat?.exports ?? []} />
      )}
      {tabs.value === "deliveries" && <Deliveries node={name} />}
      {tabs.value === "commands" && <Commands node={name} />}
      {tabs.value === "logs" && <Logs of={{ node: name }} />}
    </>
  );
}

function Warnings({ detail: { summary: node, heartbeat, clock_offset: offset } }: { detail: Detail }) {
  const [text, format] = [useText(), useFormat()];
  const openRoutes = (
    <LinkButton small href={href(["routes"])}>
      {text.openRoutes}
    </LinkButton>
  );
  return (
    <>
      {node.health === "silent" && <SilenceNotice node={node.name} />}
      {node.health === "unknown" && (
        <Notice tone="warn" title={text.unknown(node.name)}>
          <Prose>{text.unknownHint}</Prose>
        </Notice>
      )}
      {heartbeat?.config_errors.map((error, index) => (
        <Notice key={index} tone="bad" title={text.refusedEdit}>
          <Prose>{error}</Prose>
        </Notice>
      ))}
      {heartbeat?.cluster?.problem && <OutOfTouch problem={heartbeat.cluster.problem} />}
      {heartbeat?.gaps?.map((gap, index) => (
        <GapNotice key={index} gap={gap} />
      ))}
      {node.routes_differ && (
        <Notice tone="warn" title={text.routesNotice} actions={openRoutes}>
          {text.routesRemedy}
        </Notice>
      )}
      {Math.abs(offset) >= CLOCK_WORTH_SAYING && (
        <Notice tone="warn" title={text.clock(format.duration(Math.abs(offset)), offset > 0)}>
          {text.clockHint}
        </Notice>
      )}
    </>
  );
}
