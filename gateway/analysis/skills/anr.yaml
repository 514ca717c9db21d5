description: ANRs and long main-thread stalls, with their timeout window and what held the thread up.
scene: anr
requires: [anr_sources]
wants: [anr_reports, scheduling, wakeups]

tables:
  causes:
    title: {en: Causes of the stall, zh: 阻塞的原因}
    requires: [stalls]
    limit: 10
    columns: {
      package: text, kind: text, anr_type: text, window_ms: ms, cause: text, place: text, severity: text, cause_ms: ms,
      share_pct: "%", site: text, section: text, part_ms: ms, owner_method: text, peer_thread: text, peer_process: text,
      end_thread: text, end_process: text, end_state: text, end_slice: text, blocked_function: text, hog: text, doubt: text,
      start_ts: timestamp, end_ts: timestamp}
  summary:
    title: {en: ANRs and stalls, zh: ANR 与主线程阻塞}
    requires: [stalls]
    columns: {
      package: text, kind: text, anr_type: text, reason: text, timeout_ms: ms, window_ms: ms, running_ms: ms,
      runnable_ms: ms, sleeping_ms: ms, blocked_ms: ms, own_severity: text, main_utid: id,
      start_ts: timestamp, end_ts: timestamp}
  frozen:
    title: {en: Time frozen, zh: 被冻结的时间}
    requires: [stalls]
    columns: {package: text, window_ms: ms, frozen_ms: ms, start_ts: timestamp, end_ts: timestamp}
  chains:
    title: {en: What the main thread waited for, zh: 主线程的等待链}
    chart: wait_chain
    requires: [stalls]
    limit: 8
    columns: {chain: text, cause: text, state: text, slice: text, chain_ms: ms}
  states:
    title: {en: Main thread states, zh: 主线程状态}
    chart: states
    requires: [stalls, scheduling]
    columns: {state: text, state_ms: ms, share_pct: "%"}
  phases:
    title: {en: Main thread by self time, zh: 主线程各阶段的自身耗时}
    chart: breakdown
    requires: [stalls]
    limit: 12
    columns: {phase: text, self_ms: ms, share_pct: "%"}
  logged:
    title: {en: ANRs in the log, zh: 日志中的 ANR}
    columns: {package: text, reason: text, start_ts: timestamp}
  calm:
    title: {en: The longest main-thread task, zh: 主线程上最长的任务}
    columns: {reports: text, package: text, task: text, longest_ms: ms, start_ts: timestamp, end_ts: timestamp}
  headline:
    title: {en: Responsiveness, zh: 响应情况}
    limit: 5
    columns: {package: text, longest_task_ms: ms, anrs: number}

rules:
  - table: summary
    limit: 5
    id: "{kind}:{package}:{anr_type}"
    cause: "{kind}"
    severity: "{own_severity}"
    see: [states, phases]
    title: "{kind:headline}"
    description:
      - {en: "The system's reason was {reason}.", zh: "系统给出的原因是 {reason}。"}
      - {en: "The window is the {timeout_ms} ms before the report.", zh: "分析窗口是报告之前的 {timeout_ms} ms。"}
      - "{running_ms:state_split}"
  - table: frozen
    id: "{package}:frozen"
    cause: frozen
    severity: critical
    explained: window_ms
    title:
      en: "{package} was frozen for {frozen_ms} ms of the {window_ms} ms window"
      zh: "{window_ms} ms 的窗口内，{package} 被冻结了 {frozen_ms} ms"
    description: [{en: "The system froze it as a cached app, so none of its threads could run.", zh: 系统将其作为缓存应用冻结，它的线程都无法运行。}]
    advice: [{en: "Find out why it was given work while cached. Its own code is not the cause.", zh: 请查明它为何在缓存状态下被派发任务。原因不在它自己的代码。}]
  - table: causes
    limit: 6
    id: "{package}:{cause}:{place}"
    cause: "{cause}"
    severity: "{severity}"
    explained: cause_ms
    symbols: [owner_method, site, end_slice]
    see: [chains, states, phases]
    title:
      en: "{cause:cause_name} took {cause_ms} ms of the {window_ms} ms {kind:window}"
      zh: "{cause:cause_name}耗时 {cause_ms} ms，{kind:window}共 {window_ms} ms"
    description:
      - en: "That is {share_pct}% of the main thread's time in {package}[, whose ANR is of type {anr_type}]."
        zh: "占 {package} 主线程时间的 {share_pct}%[，ANR 类型为 {anr_type}]。"
      - "{cause:cause_detail}"
    advice: ["{cause:cause_advice}"]
  - table: logged
    limit: 3
    id: "logged:{package}"
    cause: anr
    severity: high
    title: {en: "The log reports an ANR in {package}", zh: "日志中记录了 {package} 的 ANR"}
    description:
      - {en: "The system's reason was {reason}.", zh: "系统给出的原因是 {reason}。"}
      - {en: The line is written some seconds after the stall., zh: 该日志写于阻塞发生的数秒之后。}
  - table: calm
    id: none
    cause: no_anr
    symbols: [task]
    title: "{reports:calm}"
    description:
      - en: "The longest task on an app's main thread took {longest_ms} ms: {task} in {package}."
        zh: "应用主线程上最长的任务耗时 {longest_ms} ms：{package} 的 {task}。"
      - {en: Only the apps whose main thread was traced can be checked for stalls., zh: 只能检查主线程被记录的应用是否阻塞。}

phrases:
  calm:
    recorded: {en: No ANR and no long stall was found, zh: 没有发现 ANR 或长时间阻塞}
    unrecorded:
      en: No long main-thread stall was found, but ANR reports were not recorded
      zh: 没有发现主线程长时间阻塞，但 ANR 报告未被记录
  window:
    anr: {en: ANR window, zh: "ANR 窗口"}
    stall: {en: main-thread stall, zh: 主线程阻塞}
  headline:
    anr: {en: "{package} had an ANR of type {anr_type}", zh: "{package} 发生了 {anr_type} 类型的 ANR"}
    stall:
      en: "The main thread of {package} stalled for {window_ms} ms, with no ANR report in the trace"
      zh: "{package} 的主线程阻塞了 {window_ms} ms，Trace 中没有对应的 ANR 报告"
