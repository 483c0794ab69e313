// What the daemon sends, as docs/events.md describes it.

type Result = { top: string; probs: Record<string, number> };
type Results = Record<string, Result | null>;
type Segment = {
  start: number;
  end: number;
  language: string | null;
  speaker: string;
  gender?: string | null;
} & Partial<Words>;
type Words = { text: string; english?: string; confidence?: number };
type Choice = "asked" | "said" | "digits" | "menu";

type Envelope<Type> = { type: Type; stream: string; seq: number; time: number; at: string };
type Start = Envelope<"start"> & {
  source: string;
  metadata: Record<string, string>;
  candidates: string[];
  line?: string | null;
};
type Update = Envelope<"update"> & { speech: number; level: number; results: Results; mixed: boolean };
type Decision = Envelope<"decision"> & {
  language: string | null;
  confidence: number;
  reason: "confident" | "pause" | "deadline" | "ended" | "no-speech" | "no-audio" | "changed" | "remembered" | Choice;
  guess: { language: string; probability: number } | null;
  choices: string[];
  route: string | null;
  /** Older releases stored none. */
  rule?: number | null;
  speech_seconds: number;
  results: Results;
};
type Transcript = Envelope<"transcript"> & Segment & Words;
type Turn = Envelope<"turn"> & Segment;
type Status = Envelope<"status"> & { code: string; message: string };
type End = Envelope<"end"> & { speech_seconds: number; results: Results; segments: Segment[]; mixed: boolean };
type StreamEvent = Start | Update | Decision | Turn | Transcript | Status | End;

// The overview, as daemon/earmark/http/overview.py sends it.

type Moment = { time: number; speech: number; curves: Results };
type Progress = { update: Update | null; is_stalled: boolean; moments: Moment[] };
type Reading = { step: number; [figure: string]: number | null };
type Overview = {
  /** Each also has the other fields of a `Stream`. */
  changed: { key: number; start: Start }[];
  open: number[];
  times: number[];
  recent: number[];
  faults: Status[];
  figures: Record<string, number | null>;
  readings: Reading[];
  watched: (Progress & { key: number; voice_numbers: Record<string, number> }) | null;
  history_changes: number;
  other_replicas: number | null;
  voice_changes: number;
  voice_names: number;
};

type Call = {
  key: string;
  stream: string;
  started_at: string;
  source: string;
  metadata: Record<string, string>;
  language: string | null;
  route: string | null;
  reason: Decision["reason"] | null;
  confidence: number | null;
  wait_seconds: number | null;
  seconds: number | null;
  label: string | null;
  has_audio: boolean;
  line: string | null;
  caller: string | null;
};
type PassedRule = {
  decision: number;
  rule: number;
  route: string;
  min_probability: number;
  unmet: { name: string; wanted: string[] | number | boolean }[];
};
type CallDetails = Call & {
  events: StreamEvent[];
  outbound_events: StreamEvent[];
  is_cut_off: boolean;
  passed_rules: PassedRule[];
};
type Figures = { calls: number; undecided: number; mean_wait_seconds: number };
type Summary = { all: Figures } & Record<"languages" | "routes" | "hours", Record<string, Figures>>;
type Group = Figures & { accuracy: { calls: number; agreement: number; interval: [number, number] } | null };
type CallReport = Record<"days" | "lines" | "languages" | "routes", Record<string, Group>> & {
  all: Group;
  confusions: { label: string; language: string; calls: number }[];
  other_languages: Record<string, { asked: number; heard: number }>;
  partial?: boolean;
};
type Speaker = { name: string; seconds: number };
type Condition = { state: "ok" | "starting" | "failed"; message: string };
type DaemonStatus = { parts: Record<string, Condition>; candidates: string[]; lines: string[]; routes: string[] };

// TypeScript's libraries leave out an audio worklet's scope.

declare class AudioWorkletProcessor {
  readonly port: MessagePort;
}
declare function registerProcessor(name: string, processor: typeof AudioWorkletProcessor): void;
declare const sampleRate: number;
