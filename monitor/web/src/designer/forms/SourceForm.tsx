import { useCommon } from "../../i18n";
import { confirm } from "../../ui";
import { SOURCE_ICONS } from "../boxes";
import { exportedConnections, exportedPaths, exportedTables, useDesign } from "../design";
import {
  callsService,
  ENCODINGS,
  hasConnection,
  isRemote,
  readsDatabase,
  sendsFiles,
  sourceKindOf,
  stepsOf,
  takesSteps,
  type SourceKind,
} from "../job";
import { useDraft } from "../toml/draft";
import { asOptions, CheckField, Group, NumberField, SelectField, TextField, Tiles } from "../toml/fields";
import { ListField, PairsField } from "../toml/lists";
import { at, remove, set, textAt } from "../toml/model";
import { Unlock } from "../Unlock";
import { ActionFields, ActionGroup } from "./ActionFields";
import { DatabaseFields } from "./DatabaseFields";
import { becoming, keysOfSource, OF_FORMATS, READING } from "./kinds";
import { SearchFields } from "./SearchFields";
import { useSourceText } from "./sourceText";
import { KafkaFields, LogFields } from "./StreamFields";
import { TypeFields } from "./TypeFields";
import { WebFields } from "./WebFields";

const FORMATS = { csv: "CSV", xlsx: "Excel", jsonl: "JSON Lines", json: "JSON", xml: "XML", parquet: "Parquet" };

export function SourceForm() {
  const [words, common] = [useSourceText(), useCommon()];
  const { draft, model } = useDraft();
  const { heartbeat } = useDesign();
  const kind = sourceKindOf(model);
  const isInCluster = at(model, "cluster") === true;

  const choose = async (next: SourceKind) => {
    const question = { title: words.losesSteps, body: words.losesStepsBody, action: common.remove, danger: true };
    if (!takesSteps(next) && stepsOf(model).length && !(await confirm(question))) return;
    draft.edit(becoming(next, model, heartbeat));
  };

  return (
    <>
      <Tiles
        label={words.kind}
        value={kind}
        names={words.kinds}
        icons={SOURCE_ICONS}
        onChange={(it) => void choose(it)}
      />
      {kind === "actions" ? <ActionFields list={kind} /> : <OriginFields kind={kind} />}
      {readsDatabase(kind) && <DatabaseFields isQuery={kind === "query"} />}
      {kind === "kafka" && <KafkaFields />}
      {kind === "search" && <SearchFields />}
      {callsService(kind) && <WebFields isSoap={kind === "soap"} />}
      {(kind === "data" || kind === "remoteData") && <DataFields />}
      {kind === "logs" && <LogFields />}
      {sendsFiles(kind) && <FileFields everything={words.everything} />}
      {kind !== "actions" && <ActionGroup list="before_run" />}
      {(takesSteps(kind) || kind === "actions") && (
        <Group title={readsDatabase(kind) ? words.advanced : words.parameters} paths={[["params"], ["shards"]]}>
          <PairsField
            path={["params"]}
            label={words.parameters}
            hint={words.parametersHint}
            keys={{ name: words.name }}
            values={{ name: words.value }}
          />
          {readsDatabase(kind) && !isInCluster && (
            <NumberField path={["shards"]} label={words.shards} placeholder="1" />
          )}
        </Group>
      )}
      {(isInCluster || (heartbeat.cluster && kind !== "actions")) && (
        <Group title={words.cluster} paths={[["cluster"]]}>
          <CheckField path={["cluster"]} label={words.inCluster} />
          {isInCluster && (
            <>
              <p className="small muted">{words.inClusterHint}</p>
              <NumberField path={["shards"]} label={words.clusterShards} placeholder="8" />
            </>
          )}
        </Group>
      )}
    </>
  );
}

/** The connection or folder to read. */
function OriginFields({ kind }: { kind: SourceKind }) {
  const words = useSourceText();
  const { draft, model } = useDraft();
  const { node, heartbeat } = useDesign();
  const isExported = (hasConnection(kind) ? exportedConnections(heartbeat, kind) : exportedPaths(heartbeat)).length > 0;
  return (
    <>
      {!isExported && <Unlock node={node} heartbeat={heartbeat} wants={hasConnection(kind) ? "connection" : "path"} />}
      {hasConnection(kind) ? (
        <SelectField
          path={["source", "connection"]}
          label={words.connection}
          options={asOptions(exportedConnections(heartbeat, kind))}
          onChange={(name) => draft.edit([set(["source", "connection"], name)])}
        />
      ) : (
        <TextField
          keep
          path={["source", "path"]}
          label={kind === "logs" ? words.logPath : words.folder}
          hint={kind === "logs" ? words.logPathHint : words.folderHint}
          suggestions={exportedPaths(heartbeat)}
        />
      )}
      {isRemote(kind) && (
        <TextField
          keep
          path={["source", "path"]}
          label={words.folder}
          hint={words.remoteFolderHint}
          suggestions={exportedTables(model, heartbeat)}
        />
      )}
    </>
  );
}

function FileFields({ everything }: { everything: string }) {
  const words = useSourceText();
  const deletes = textAt(useDraft().model, "source", "after_send") === "delete";
  return (
    <>
      <ListField path={["source", "include"]} label={words.include} placeholder={everything} />
      <div className="form-row">
        <TextField path={["source", "settle"]} label={words.settle} placeholder="2s" />
        <SelectField
          path={["source", "after_send"]}
          label={words.afterSend}
          options={words.afterSends}
          fallback="keep"
        />
      </div>
      {deletes && <p className="small muted">{words.deleteHint}</p>}
    </>
  );
}

function DataFields() {
  const words = useSourceText();
  const { draft, model } = useDraft();
  const keysOf = (format: string) => (Object.hasOwn(OF_FORMATS, format) && OF_FORMATS[format]) || READING;
  const has = (key: string) => keysOf(textAt(model, "source", "format")).includes(key);
  const choose = (format: string) => {
    const unfit = READING.filter((key) => !keysOf(format).includes(key));
    draft.edit([set(["source", "format"], format), ...keysOfSource(...unfit).map(remove)]);
  };
  return (
    <>
      <div className="form-row">
        <SelectField path={["source", "format"]} label={words.format} options={FORMATS} onChange={choose} />
        {has("encoding") && (
          <TextField path={["source", "encoding"]} label={words.encoding} placeholder="utf-8" suggestions={ENCODINGS} />
        )}
      </div>
      {has("header_row") && (
        <div className="form-row">
          {has("separator") && (
            <TextField
              path={["source", "separator"]}
              label={words.separator}
              placeholder={words.detect}
              suggestions={[",", ";", "|", "tab"]}
            />
          )}
          {has("sheet") && <TextField path={["source", "sheet"]} label={words.sheet} placeholder={words.detect} />}
          <NumberField path={["source", "header_row"]} label={words.headerRow} placeholder={words.detect} />
        </div>
      )}
      {has("record") && <TextField code path={["source", "record"]} label={words.record} placeholder={words.detect} />}
      <TypeFields />
      <Group title={words.files} paths={keysOfSource("include", "settle", "after_send")}>
        <FileFields everything={words.byExtension} />
      </Group>
    </>
  );
}
