// The fields of proto/gpucompat/v1 that the page reads, as they arrive in JSON.

type Citation = { url: string; date: string };
type Finding = {
  cause: string;
  severity: string;
  message: string;
  basis: string;
  sources: Citation[];
  line: number;
};
type Fix = {
  summary: string;
  commands: string[];
  needs_root: boolean;
  stack: string[];
};
type MatrixInfo = { revision: string; date: string; warning: string };
type Answer = {
  verdict: string;
  cause: string;
  findings: Finding[];
  fixes: Fix[];
  no_fix_reason?: string;
  matrix?: MatrixInfo;
};
type CheckResponse = Answer & {
  stack: string[];
  requirements: { name: string; summary: string }[];
};
type Bound = { name: string; value: string; package: string; reason: string };
type HostRange = {
  compute_capabilities: string[];
  driver_from: string;
  driver_below: string;
  data_centre_only: boolean;
  arch: string;
};
type NeedsResponse = Omit<Answer, "fixes"> & { bounds: Bound[]; hosts: HostRange[] };
type BatchResult = { response?: CheckResponse; error?: string };
type LogLine = { line: number; text: string; meaning: string; count: string };
type DiagnoseResponse = Answer & {
  stack: string[];
  candidates: { cause: string; evidence: LogLine[]; distinguish: string }[];
  harmless: LogLine[];
  unexplained: LogLine[];
};
type Component = { name: string; value: string; detail: string };

// A fact has a `document`, a `note` and one more field, which is named for its kind.
type ListedFact = { fact: Record<string, unknown>; document: { url: string } };
type SourceChange = { before?: ListedFact; after?: ListedFact };
type SourceRevision = {
  id: string;
  origin: string;
  created_at: string;
  added: number;
  changed: number;
  removed: number;
  changes: SourceChange[];
};
type ListedSource = {
  name: string;
  date: string;
  age_days: number;
  facts: number;
  pages: Citation[];
  attempted_at: string;
  failures: number;
  revisions: SourceRevision[];
};

type Machine = { driver: string; gpus: { name: string }[]; test_double: boolean };
type FleetHost = {
  name: string;
  pools: string[];
  machine?: Machine;
  last_seen: string;
  verdict: string;
  cause: string;
  quiet: boolean;
  revoked: boolean;
};
type Pool = {
  name: string;
  hosts: number;
  quiet_hosts: number;
  failing_hosts: number;
  last_seen: string;
};
type ProbeResult = {
  probe: string;
  gpu: number;
  outcome: string;
  stack: string[];
  cause: string;
  message: string;
  log: string;
};
type Verification = Answer & { host?: Machine; results: ProbeResult[]; started_at: string };

// The reply of each path under v1/.
type Replies = {
  check: CheckResponse;
  "batch-check": { results: BatchResult[]; matrix: MatrixInfo };
  needs: NeedsResponse;
  diagnose: DiagnoseResponse;
  components: { components: Component[]; next_page_token: string };
  sources: { sources: ListedSource[]; history_unavailable: boolean; matrix: MatrixInfo };
  "fleet/pools": { pools: Pool[]; next_page_token: string };
  "fleet/hosts": { hosts: FleetHost[]; next_page_token: string };
  "fleet/results": { results: { report: { verification: Verification } }[] };
};
