// What the routes under /_longhaul/api/ answer, as far as the dashboard reads it, and what its modules share.

export interface Viewer {
  tenant: string;
  sees_tenants: boolean;
  logged_in: boolean;
  observe: boolean;
  simulated: boolean;
  now: number;
  today: string;
  zone: string;
}

export interface Health {
  pid: number;
  alarm: string | null;
  store_away: boolean;
}

export interface Pulse {
  announcements: Notice[];
  removals: number;
}

export interface Allowance {
  set_by: string;
  stage: "within" | "near" | "spent";
  conversation: string | null;
  limit_usd: number;
  spent_usd: number;
  remedy: string;
}

export interface Budget {
  allowances: Allowance[];
}

export interface Means {
  calls: number;
  forwarded: number;
  direct: number;
}

export interface Prompts extends Means {
  example: (Means & { id: string; title: string }) | null;
}

/** How far a sum of dollars can be trusted. */
export interface Doubts {
  unpriced_calls: number;
  estimated_calls: number;
}

export interface Bill extends Doubts {
  calls: number;
  total_usd: number;
  agent_usd: number;
  summary_calls: number;
  summary_usd: number;
  keep_warm_calls: number;
  keep_warm_usd: number;
  keep_warm_net_usd: number;
  keep_warm_forgone_usd: number;
  direct_estimate_usd: number;
  net_saving_usd: number;
  direct_estimate_at_most_usd: number;
  check_calls: number;
  check_usd: number;
  imported_calls: number;
  imported_usd: number;
  input_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  output_tokens: number;
  hit_rate: number | null;
  breaks: number;
  break_usd: number;
}

export interface CostRow extends Bill {
  key: string;
  title?: string;
  forgotten?: boolean;
  subscription: boolean;
}

export interface Meter {
  name: string;
  used: number;
  resets_at: number | null;
  limit_at: number | null;
  has_reset: boolean;
}

export interface Account {
  name: string;
  overage: boolean;
  at: number;
  meters: Meter[];
}

/** A part of one window's allowance. */
export interface Portion {
  words: string;
}

export interface Estimate {
  name: string;
  calls: number;
  used: Portion | null;
  saved: Portion | null;
  saving: [number, number] | null;
  saving_words: string | null;
  lost_to_breaks: Portion | null;
}

export interface Cost extends Bill {
  subscription: Bill;
  rows: CostRow[];
}

export interface Arm {
  conversations: number;
  turns: number;
  usd_per_turn: number | null;
  calls_per_turn: number | null;
}

export interface Comparison {
  subscription: boolean;
  held_out: Arm;
  edited: Arm;
  verdict: string;
  finding: "too_few" | "lower" | "higher" | "no_difference";
}

export interface Holdout {
  share: number;
  since: number;
  until: number | null;
  comparisons: Comparison[];
}

export interface BestChange {
  advice: string;
  usd: number;
  assuming: string | null;
}

export interface Share {
  name: string;
  usd: number;
  share: number;
}

export interface Statement extends Cost {
  by_cause: Share[];
  subscription_by_cause: Share[];
  best_change: BestChange | null;
  subscription_best_change: BestChange | null;
  holdout: Holdout | null;
  accounts: Account[];
  quota_estimates: Estimate[];
}

export interface TenantCost extends Cost {
  tenant: string;
  spent_today_usd: number;
  daily_usd: number | null;
}

export interface Break {
  cause: string;
  also?: string | null;
  by: string;
  place: string;
  diff: string;
  advice: string;
  tokens: number;
  usd: number | null;
}

export interface BreakRow extends Break {
  call: string;
  conversation: string | null;
  at: number;
  model: string;
  subscription: boolean;
  forgotten: boolean;
  quota?: Portion;
}

export interface Advice extends Pick<BreakRow, "cause" | "by" | "advice" | "tokens" | "usd" | "subscription"> {
  breaks: number;
  unpriced_breaks: number;
}

export interface Notice {
  conversation: string | null;
  at: number;
  title?: string | null;
  kind: string;
  text: string;
}

export interface Paid extends Doubts {
  calls: number;
  usd: number;
  direct_usd: number;
}

export interface Conversation {
  id: string;
  parent: string | null;
  title: string;
  harness: string;
  project: string | null;
  active_at: number;
  spend: Paid;
  equivalent: Paid;
  quota?: Estimate;
  said?: { speaker: string; excerpt: string; rewound: boolean };
  calls: number;
  cache_read: number;
  cache_reported: number;
  cuts: number;
  breaks: number;
  model: string | null;
  prompt_tokens: number | null;
  window: number | null;
  limit: number | null;
  depth?: number;
  imported_calls: number;
}

export type Purpose = "step" | "side" | "compaction" | "summary" | "keep_warm" | "check";

/** A call on the chart. `pause` is the seconds since the one before, if that was long. */
export interface Step {
  id: string;
  at: number;
  purpose: Purpose;
  fresh: number | null;
  read: number | null;
  written: number | null;
  history: number;
  cut?: string;
  cause?: string;
  failed?: string;
  number: number;
  charted: boolean;
  pause?: number;
}

/** Without a verdict, no summary stands behind a checkpoint. */
export interface Origin {
  verdict: "accepted" | "mended" | "rejected" | "failed" | null;
  findings: string[];
}

export interface Compacted extends Origin {
  call: string;
  number: number;
  at: number;
  tokens_before: number | null;
  tokens_after: number | null;
}

export interface Passage {
  speaker: string;
  name: string;
  tokens: number;
  change: string | null;
  text: string;
}

export interface Relative {
  id: string;
  title: string;
  active_at: number;
}

export interface Attempt extends Origin {
  at: number;
  reason: string;
  method: string;
  usd: number | null;
  tokens_after: number;
  text: string;
}

export interface Story extends Conversation {
  harm: { removed: { outputs: number }; dropped_reasoning: number };
  history_tokens: number | null;
  allowances: Allowance[];
  done_again: string[][];
  controls: { paused: boolean; withdrawn: boolean };
  ancestor: Relative | null;
  children: Relative[];
  timeline: Step[];
  summaries: Attempt[];
  notices: Notice[];
}

export interface Entry {
  index: number;
  item: number | null;
  name: string;
  about: string;
  sent: number;
  forwarded: number;
  change: string | null;
  pinned: boolean;
  is_image: boolean;
}

export interface Note {
  name: string;
  is_passages: boolean;
  tokens: number;
  text: string;
}

export interface Context {
  sent: number;
  forwarded: number;
  shares: { name: string; items: number; sent: number; forwarded: number }[];
  largest: Entry[];
  edits: Entry[];
  checkpoint: { steps: number; text: string } | null;
  notes: Note[];
  additions: string[];
  changes: number;
}

export interface Inspection {
  id: string;
  number: number;
  at: number;
  purpose: Purpose;
  model: string;
  failed: string | null;
  error: string | null;
  imported: boolean;
  stop: string | null;
  usage: { input: number; cache_read: number | null; cache_write: number; cache_write_long: number; output: number } | null;
  estimated: boolean;
  subscription: boolean;
  usd: number | null;
  duration_ms: number;
  cut: string | null;
  decision: string | null;
  break: Break | null;
  summary: Origin | null;
  context: Context | null;
}

export interface Texts {
  sent: string;
  forwarded: string | null;
}

export type Attributes = { [name: string]: string | number | boolean | undefined | (() => void) };
export type Child = Node | string | null | undefined | false | Child[];

/** `load` runs when the page opens, and again whenever there is news. */
export interface Page {
  node: HTMLElement;
  load(viewer: Viewer): Promise<void>;
}
