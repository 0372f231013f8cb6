import { CircleCheck, Unplug } from "lucide-react";
import { useState } from "react";
import type { Schemas } from "../api";
import { useCommon, useFormat } from "../i18n";
import { Ago, Badge, Card, Empty, Notice, Pager, Prose, Table, type Column } from "../ui";
import { NodeLink, type NodeSummary } from "./labels";
import { useText } from "./text";

type Link = Schemas["Link"];
type Queue = Schemas["Queue"];

const PAGE = 8;

/** A relay may have hundreds of links and queues. */
export function usePage<T>(all: T[], size = PAGE) {
  const [wanted, setPage] = useState(0);
  const page = wanted * size < all.length ? wanted : 0;
  const pager = <Pager page={page} hasNext={(page + 1) * size < all.length} onTurn={(step) => setPage(page + step)} />;
  return [all.slice(page * size, (page + 1) * size), pager] as const;
}

export function Links({ node, links }: { node: NodeSummary; links: Link[] }) {
  const [text, common, format] = [useText(), useCommon(), useFormat()];
  const [rows, pager] = usePage([...links].sort((one, other) => Number(one.up) - Number(other.up)));
  const traffic = (header: string, total: "sent" | "received", rate: "send_rate" | "receive_rate"): Column<Link> => ({
    header,
    kind: "number",
    cell: (link) => (
      <div className="traffic">
        {format.bytes(link[total])}
        <div className="muted small">
          {format.rate(node.links.find(({ neighbour }) => neighbour === link.neighbour)?.[rate] ?? 0)}
        </div>
      </div>
    ),
  });
  const columns: Column<Link>[] = [
    {
      header: text.neighbour,
      cell: ({ neighbour, is_folder, direction }) => (
        <>
          <NodeLink name={neighbour} /> {is_folder && <Badge>{text.folder}</Badge>}{" "}
          {direction && <Badge>{text.directions[direction]}</Badge>}
        </>
      ),
    },
    {
      header: common.state,
      cell: ({ up }) => (
        <Badge dot tone={up ? "good" : "bad"}>
          {up ? text.up : text.down}
        </Badge>
      ),
    },
    { header: text.since, optional: true, cell: ({ since }) => (since ? <Ago time={since} /> : "–") },
    traffic(text.sent, "sent", "send_rate"),
    traffic(text.received, "received", "receive_rate"),
  ];
  const detail = ({ problem, up }: Link) =>
    problem && (
      <Notice tone={up ? "neutral" : "warn"}>
        <Prose>{problem}</Prose>
      </Notice>
    );
  return (
    <Card flush title={text.links}>
      <Table
        label={text.links}
        columns={columns}
        rows={rows}
        rowKey={({ neighbour }) => neighbour}
        detail={detail}
        empty={<Empty icon={Unplug} title={text.noLinks} />}
      />
      {pager}
    </Card>
  );
}

export function Queues({ node }: { node: NodeSummary }) {
  const [text, format] = [useText(), useFormat()];
  const [rows, pager] = usePage([...node.queues].sort((one, other) => Number(one.reachable) - Number(other.reachable)));
  const columns: Column<Queue>[] = [
    { header: text.ends, cell: ({ origin, destination }) => `${origin} → ${destination}` },
    {
      header: text.nextHop,
      cell: ({ destination, next_hop, reachable }) =>
        destination === node.name ? (
          text.ownInbox
        ) : (
          <>
            {next_hop && <NodeLink name={next_hop} />} {!reachable && <Badge tone="bad">{text.unreachable}</Badge>}
          </>
        ),
    },
    { header: text.waiting, kind: "number", cell: ({ waiting }) => format.bytes(waiting) },
    { header: text.unconfirmed, kind: "number", cell: ({ unconfirmed }) => format.bytes(unconfirmed) },
  ];
  return (
    <Card flush title={text.queues}>
      <Table
        label={text.queues}
        columns={columns}
        rows={rows}
        rowKey={({ origin, destination }) => `${origin} ${destination}`}
        empty={<Empty icon={CircleCheck} title={text.noQueues} />}
      />
      {pager}
    </Card>
  );
}
