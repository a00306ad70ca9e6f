import { GitCompareArrows } from "lucide-react";
import { type KeyboardEvent, type SubmitEvent, useState } from "react";
import type { Address } from "../address.ts";
import { type Api, LARGEST_PAGE, post, useApi } from "../api/client.ts";
import { ExportMenu } from "../exports/ExportMenu.tsx";
import { Empty } from "../parts/Empty.tsx";
import { Heading } from "../parts/Heading.tsx";
import { Loaded, Problem } from "../parts/Loaded.tsx";
import { laidOut } from "../sql.ts";
import { Radius, tables } from "./Radius.tsx";

interface Draft {
  dataset: string;
  dialect: string;
  sql: string;
  old?: string;
  radius?: Api["Radius"];
}

/** Kept while the page is open, so that Back returns to an edit. Pasted SQL may hold literals, so it is never saved. */
const drafts = new Map<string, Draft>();

export function ChangeView({ address: { dataset = "" } }: { address: Address }) {
  const answer = useApi("dataset", dataset ? { dataset } : null);
  if (!dataset) return <Editor id="" initial={{ dataset, dialect: "", sql: "" }} />;
  return (
    <Loaded from={answer}>
      {({ writers }) => {
        const writer = writers.items.find((each) => each.sql);
        return (
          <Editor id={dataset} initial={{ dataset, dialect: writer?.dialect ?? "", sql: laidOut(writer?.sql ?? "") }} />
        );
      }}
    </Loaded>
  );
}

function Editor({ id, initial }: { id: string; initial: Draft }) {
  const [draft, setDraft] = useState(drafts.get(id) ?? initial);
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<Error>();
  const keep = (next: Draft) => {
    drafts.set(id, next);
    setDraft(next);
  };
  // An answer goes with the edit that it was about.
  const bind = (name: "dataset" | "dialect" | "sql" | "old") => ({
    value: draft[name] ?? "",
    readOnly: busy,
    spellCheck: false,
    onChange: (event: { target: { value: string } }) =>
      keep({ ...draft, [name]: event.target.value, radius: undefined }),
  });

  const submit = async (event: SubmitEvent) => {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setError(undefined);
    const edit = {
      sql: draft.sql,
      old_sql: draft.old?.trim() || null,
      dataset: draft.dataset.trim() || null,
      dialect: draft.dialect.trim() || null,
    };
    await post("change", edit, { limit: LARGEST_PAGE }).then((radius) => keep({ ...draft, radius }), setError);
    setBusy(false);
  };
  const press = (event: KeyboardEvent<HTMLTextAreaElement>) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.form?.requestSubmit();
  };

  return (
    <>
      <Heading
        title="What would this edit break?"
        below="Your SQL is compared with what last ran. It is neither run nor stored."
      >
        {draft.radius && <ExportMenu title="Radius" tables={tables(draft.radius)} />}
      </Heading>
      <div className="split even">
        <form className="panel editor" onSubmit={submit}>
          <div className="pair">
            <label className="field">
              Dataset <input placeholder="Needed for a bare SELECT" {...bind("dataset")} />
            </label>
            <label className="field">
              Dialect <input placeholder="As recorded" {...bind("dialect")} />
            </label>
          </div>
          <label className="field" htmlFor="sql">
            Edited SQL
          </label>
          <textarea
            id="sql"
            required
            placeholder="CREATE TABLE stg.orders AS SELECT …"
            onKeyDown={press}
            {...bind("sql")}
          />
          <details>
            <summary className="faint">SQL as it was{draft.old ? " (given)" : " (optional)"}</summary>
            <textarea
              aria-label="SQL as it was"
              placeholder="The SQL as it was, with its literals"
              onKeyDown={press}
              {...bind("old")}
            />
          </details>
          <p className="row">
            <span className="faint">
              {initial.sql &&
                "Stored SQL has ? for each literal. For an exact answer, give both versions with their values."}
            </span>
            <button type="submit" className="button primary" title="Ctrl+Enter" aria-disabled={busy}>
              {busy ? "Comparing…" : "Show the radius"}
            </button>
          </p>
        </form>
        <div aria-live="polite">
          {error && <Problem error={error} />}
          {draft.radius && <Radius of={draft.radius} />}
          {!draft.radius && !error && (
            <Empty icon={GitCompareArrows} title="Paste edited SQL">
              <p>
                You will see the tables, columns and consumers that it affects, and any policy or contract that it
                breaks. To start from a table's stored SQL, find it with the search above.
              </p>
            </Empty>
          )}
        </div>
      </div>
    </>
  );
}
