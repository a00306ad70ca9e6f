import { Check } from "lucide-react";
import { ActionButton } from "../actions/ActionButton.tsx";
import { rerun } from "../actions/catalogue.tsx";
import type { Api } from "../api/client.ts";
import { Badge, type Tone } from "../parts/Badge.tsx";
import { IncidentLink, JobLink, Rest } from "../parts/names.tsx";
import { Panel } from "../parts/Panel.tsx";
import { Some } from "../parts/Some.tsx";
import { Time } from "../parts/Time.tsx";
import { listed, number } from "../words.ts";

const STATES: Record<Api["Step"]["state"], [string, Tone]> = {
  ready: ["Run next", "info"],
  running: ["Running", "info"],
  waiting: ["Waits", "plain"],
  failed: ["Failed again", "bad"],
  done: ["Done", "good"],
};
const WHY: Record<Api["Step"]["why"], string> = {
  failed: "failed",
  check: "check failed",
  person: "reported bad",
  late: "is late",
  contract: "broke a contract",
  policy: "broke a policy",
  held: "was held",
  inherited: "ran on marked data",
};

export function Plan({ plan: { steps, done, attempt }, threats }: { plan: Api["Plan"]; threats: Api["Threat"][] }) {
  const manual = threats.filter((threat) => threat.remedy);
  const tools = steps.total > done && !attempt?.running && <ActionButton small primary action={rerun} />;
  return (
    <Panel title="What to run next" tools={tools}>
      {steps.total > 0 && (
        <p className="progress">
          <progress aria-label="Recovery" max={steps.total} value={done} />
          <span className="faint">
            {number(done)} of {number(steps.total)} done
          </span>
        </p>
      )}
      {attempt && (attempt.running || attempt.error) && (
        <p className={`notice ${attempt.error ? "bad" : "info"}`}>
          <span>
            {attempt.actor} started the plan <Time at={attempt.started_at} />. {attempt.error}
          </span>
        </p>
      )}
      <Some of={steps.items} first={6}>
        {(shown) => (
          <ol className="steps">
            {shown.map((step, at) => (
              <li key={step.job} className={step.state}>
                <span className="number">{step.state === "done" ? <Check size={12} /> : at + 1}</span>
                <div>
                  <JobLink of={step.job} />
                  {step.state !== "done" && <p className="faint">{remarks(step)}</p>}
                </div>
                <Badge tone={STATES[step.state][1]}>{STATES[step.state][0]}</Badge>
              </li>
            ))}
          </ol>
        )}
      </Some>
      <Rest of={steps} />
      {manual.slice(0, 3).map((threat) => (
        <p key={threat.incident.id} className="none">
          <Remedy of={threat} />
        </p>
      ))}
      {!steps.total && !manual.length && <p className="none">No job has to run again.</p>}
    </Panel>
  );
}

const remarks = (step: Api["Step"]) =>
  [
    WHY[step.why],
    listed(step.partitions),
    step.appends && "appends rows",
    step.outputs_unknown && "its outputs are unknown",
    step.message,
  ]
    .filter(Boolean)
    .join(" · ");

function Remedy({ of: { remedy, incident } }: { of: Api["Threat"] }) {
  const [words, command] = remedy.split(/(?=downwind incident \w+ \d+$)/);
  return (
    <>
      {words}
      {command ? (
        <code className="unbroken">{command}</code>
      ) : (
        <>
          {" "}
          See <IncidentLink of={incident.id} />.
        </>
      )}
    </>
  );
}
