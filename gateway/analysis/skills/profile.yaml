description: Hot functions and stacks from CPU samples, in a trace or a profile.
scene: cpu
requires: [samples]
wants: [function_names]

tables:
  functions:
    title: {en: Functions by samples at the top of the stack, zh: 按栈顶采样数排序的函数}
    limit: 15
    columns: {
      function: text, samples: number, share_pct: "%", with_stack: number, caller: text, counts: text, measure: text,
      unit: text}
  hot_path:
    title: {en: The calls with most samples under them, zh: 包含多数采样的调用路径}
    requires: [spread_out]
    columns: {function: text, share_pct: "%", path: text}
  summary:
    title: {en: Samples, zh: 采样概况}
    columns: {samples: number, with_stack: number, process: text, process_samples: number, second_process: text, second_samples: number}
  by_process:
    title: {en: Samples by process, zh: 各进程的采样数}
    limit: 10
    columns: {process: text, samples: number, share_pct: "%"}
  stacks:
    title: {en: Top stacks, zh: 最热的调用栈}
    chart: stacks
    limit: 8
    columns: {stack: text, samples: number}
  headline:
    title: {en: Share of samples by function, zh: 各函数的采样占比}
    limit: 10
    columns: {function: text, share_pct: "%", samples: number}

rules:
  - table: hot_path
    id: "path:{function}"
    cause: hot_path
    symbols: [function]
    see: [functions, stacks]
    title: {en: "{share_pct}% of the profile is in {function} and what it calls", zh: "{share_pct}% 的开销在 {function} 及其调用的函数中"}
    description: [{en: "The last calls that lead there are {path}.", zh: "到达它的最后几层调用是 {path}。"}]
  - table: functions
    limit: 3
    id: "function:{function}"
    cause: hot_function
    symbols: [function]
    see: [stacks]
    title: "{counts:top}"
    description:
      - "{counts:share}"
      - {en: "Most of that is in calls from {caller}.", zh: "其中大部分来自 {caller} 的调用。"}
  - table: summary
    id: samples
    cause: samples
    see: [by_process]
    title: {en: "The profile has {samples} samples, {with_stack} with a stack", zh: "共 {samples} 个采样，其中 {with_stack} 个带调用栈"}
    description:
      - en: "Most are in {process} ({process_samples})[, then {second_process} ({second_samples})]."
        zh: "最多的是 {process}（{process_samples}）[，其次是 {second_process}（{second_samples}）]。"

phrases:
  top:
    samples: {en: "{function} is at the top of the stack in {samples} samples", zh: "{function} 在 {samples} 个采样中位于栈顶"}
    other: {en: "{function} accounts for {samples} {unit} of {measure}", zh: "{function} 占 {measure} 中的 {samples} {unit}"}
  share:
    samples: {en: "That is {share_pct}% of the {with_stack} samples that have a stack and are not idle.", zh: "占 {with_stack} 个带调用栈的非空闲采样的 {share_pct}%。"}
    other: {en: "That is {share_pct}% of the profile.", zh: "占整份剖析的 {share_pct}%。"}
