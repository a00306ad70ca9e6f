// One job: the tab on a task instance, and where a job's name leads.
import { CircleCheck, TriangleAlert } from "lucide-react";
import type { Address } from "../address.ts";
import { type Api, LARGEST_PAGE, type Page, useApi } from "../api/client.ts";
import { ExportMenu } from "../exports/ExportMenu.tsx";
import { sheet } from "../exports/sheet.ts";
import { Badge } from "../parts/Badge.tsx";
import { Detailed, Events } from "../parts/Events.tsx";
import { Heading } from "../parts/Heading.tsx";
import { Link } from "../parts/Link.tsx";
import { Loaded } from "../parts/Loaded.tsx";
import { Datasets, JobLink, Joined, Path, Rest } from "../parts/names.tsx";
import { Panel } from "../parts/Panel.tsx";
import { Runs, runSheet } from "../parts/Runs.tsx";
import { JobBadge } from "../parts/states.tsx";
import { Time } from "../parts/Time.tsx";
import { capital, spaced } from "../words.ts";
import { Incident } from "./Incidents.tsx";
import { JobAction } from "./Jobs.tsx";
import { fault, LIVE } from "./summary.ts";

export function JobView({ address: { job, dag, task, run } }: { address: Address }) {
  const answer = useApi("job", job ? { job } : { dag, task, run }, LIVE);
  return <Loaded from={answer}>{(detail) => <Job detail={detail} />}</Loaded>;
}

function Job({ detail }: { detail: Api["JobDetail"] }) {
  const { job, reached, owner, mode, known, caveats, reads, writes, decisions, runs } = detail;
  const open = useApi("incidents", { limit: LARGEST_PAGE }, LIVE).data?.items;
  const own = open?.filter(({ incident }) => incident.job === job) ?? [];
  const tables = {
    Causes: (title: string) =>
      sheet(title, reached?.findings ?? [], {
        Incident: (each) => each.incident.id,
        What: (each) => fault(each.incident).join(" "),
        Path: (each) => each.path.map((step) => step.name).join(" → "),
      }),
    Runs: (title: string) => runSheet(title, runs),
  };
  const state = reached ? (
    <JobBadge of={reached.state} />
  ) : (
    known &&
    open &&
    !own.length &&
    !caveats.length && (
      <Badge tone="good" icon={CircleCheck}>
        Inputs clear
      </Badge>
    )
  );
  return (
    <>
      <Heading
        title={
          <>
            {job} {state}
          </>
        }
        below={
          <span className="lead">
            {reached
              ? reached.reason
              : known
                ? `No incident ${caveats.length ? "is known to reach" : "reaches"} its inputs.`
                : "Nothing is recorded of this task yet. It appears here after its first run."}
          </span>
        }
      >
        {reached && <JobAction job={reached} />}
        {known && (
          <Link className="button" to={{ view: "lineage", job }}>
            Lineage
          </Link>
        )}
        <ExportMenu title={job} tables={tables} />
      </Heading>
      {caveats.map((caveat) => (
        <p key={caveat} className="notice warn">
          <TriangleAlert size={16} /> <span>{caveat}</span>
        </p>
      ))}
      <div className="split">
        <div>
          {own.length > 0 && (
            <Panel title="Its own incident">
              <ul className="items">
                {own.map((threat) => (
                  <Incident key={threat.incident.id} threat={threat} />
                ))}
              </ul>
            </Panel>
          )}
          {reached && <Cause job={reached} />}
          <Panel title="Runs">
            <Runs of={runs} />
          </Panel>
        </div>
        <div>
          <Panel title="About">
            <dl>
              <dt>Reads</dt>
              <dd>
                <Listed of={reads} />
              </dd>
              <dt>Writes</dt>
              <dd>
                <Listed of={writes} />
              </dd>
              <dt>Mode</dt>
              <dd>{mode}</dd>
              <dt>Owner</dt>
              <dd>{owner || "none"}</dd>
            </dl>
          </Panel>
          <Panel title="What the gate did">
            <Events of={decisions} none="No run has been held or warned.">
              {({ outcome, run, note }) => (
                <Detailed
                  summary={
                    <>
                      {capital(spaced(outcome))} <span className="faint">{run}</span>
                    </>
                  }
                  lines={[note]}
                />
              )}
            </Events>
          </Panel>
        </div>
      </div>
    </>
  );
}

function Listed({ of }: { of: Page<Api["DatasetRef"]> }) {
  if (!of.total) return "nothing known";
  return (
    <>
      <Datasets of={of.items} />
      <Rest of={of} />
    </>
  );
}

function Cause({ job: { findings, waits_for, state } }: { job: Api["ReachedJob"] }) {
  return (
    <Panel title="Cause">
      <ul className="items">
        {findings.items.map(({ incident, path, excuse }) => (
          <li key={incident.id} className={`incident ${excuse ? "standard" : "critical"}`}>
            <Link className="what" to={{ view: "now", incident: String(incident.id) }}>
              <strong className="name">{fault(incident)[0]}</strong> {fault(incident)[1]}
            </Link>
            {incident.reason && <p className="reason">{incident.reason}</p>}
            <p className="faint">
              Incident {incident.id} · <Time at={incident.opened_at} />
              {incident.owner && ` · ${incident.owner}`}
              {excuse && ` · only warns (${spaced(excuse)})`}
            </p>
            <p>
              <Path of={path} />
            </p>
          </li>
        ))}
      </ul>
      <Rest of={findings} />
      {waits_for.total > 0 && (
        <p className="none">
          {state === "held" ? "It starts by itself" : "Its inputs are good again"} once these have run:{" "}
          <Joined>
            {waits_for.items.map((job) => (
              <JobLink key={job} of={job} />
            ))}
          </Joined>
          <Rest of={waits_for} />
        </p>
      )}
    </Panel>
  );
}
