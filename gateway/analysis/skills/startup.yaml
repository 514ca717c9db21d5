description: App launches, with their type, time to display, and the causes of the slowest, followed across threads.
scene: startup
requires: [launch_events, launches]
wants: [scheduling, wakeups, app_sections, blocked_reasons]

tables:
  causes:
    title: {en: Causes of the launch's time, zh: 启动耗时的原因}
    limit: 10
    columns: {
      package: text, startup_type: text, launch_ms: ms, cause: text, place: text, severity: text, cause_ms: ms,
      share_pct: "%", sections: number, site: text, section: text, part_ms: ms, owner_method: text, peer_thread: text,
      peer_process: text, end_thread: text, end_process: text, end_state: text, end_slice: text,
      blocked_function: text, hog: text, doubt: text, start_ts: timestamp, end_ts: timestamp}
  summary:
    title: {en: The slowest launch of each app and type, zh: 每个应用、每种类型中最慢的一次启动}
    columns: {
      package: text, startup_type: text, launch_ms: ms, initial_display_ms: ms, full_display_ms: ms, running_ms: ms,
      runnable_ms: ms, sleeping_ms: ms, blocked_ms: ms, jit_ms: ms, repeats: number, side: text, source: text,
      severity: text, upid: id, main_utid: id, start_ts: timestamp, end_ts: timestamp}
  phases:
    title: {en: Main thread by self time, zh: 主线程各阶段的自身耗时}
    chart: breakdown
    limit: 12
    columns: {phase: text, self_ms: ms, share_pct: "%"}
  states:
    title: {en: Main thread states, zh: 主线程状态}
    chart: states
    requires: [scheduling]
    columns: {state: text, state_ms: ms, share_pct: "%"}
  chains:
    title: {en: What the main thread waited for, zh: 主线程的等待链}
    chart: wait_chain
    limit: 8
    columns: {chain: text, cause: text, state: text, slice: text, chain_ms: ms}
  headline:
    title: {en: Median launch times, zh: 启动耗时中位数}
    columns: {package: text, startup_type: text, launches: number, launch_ms: ms, initial_display_ms: ms, full_display_ms: ms}

rules:
  - table: summary
    limit: 4
    id: "launch:{package}:{startup_type}"
    cause: launch
    severity: "{severity}"
    see: [phases, states]
    title:
      en: "The {startup_type:launch} of {package} took {launch_ms} ms"
      zh: "{package} 的{startup_type:launch}耗时 {launch_ms} ms"
    description:
      - {en: "It is the slowest of {repeats} such launches.", zh: "这是 {repeats} 次同类启动中最慢的一次。"}
      - "{source:source}"
      - {en: "Initial display came after {initial_display_ms} ms.", zh: "首帧显示耗时 {initial_display_ms} ms。"}
      - {en: "Full display came after {full_display_ms} ms.", zh: "完全显示耗时 {full_display_ms} ms。"}
      - "{running_ms:state_split}"
      - {en: "JIT compilation took {jit_ms} ms on its own thread.", zh: "JIT 编译在其线程上耗时 {jit_ms} ms。"}
      - "{side:side}"
  - table: causes
    limit: 6
    id: "{package}:{startup_type}:{cause}:{place}"
    cause: "{cause}"
    severity: "{severity}"
    explained: cause_ms
    symbols: [owner_method, site, end_slice]
    see: [chains, phases, states]
    title:
      en: "{cause:cause_name} took {cause_ms} ms of the {launch_ms} ms {startup_type:launch}"
      zh: "{cause:cause_name}耗时 {cause_ms} ms，{startup_type:launch}共 {launch_ms} ms"
    description:
      - en: "That is {share_pct}% of the main thread's time in this launch of {package}."
        zh: "占 {package} 本次启动中主线程时间的 {share_pct}%。"
      - "{cause:cause_detail}"
    advice: ["{cause:cause_advice}"]

phrases:
  launch:
    cold: {en: cold start, zh: 冷启动}
    warm: {en: warm start, zh: 温启动}
    hot: {en: hot start, zh: 热启动}
    unknown: {en: start, zh: 启动}
  source:
    app:
      en: The system's launch markers are missing, so this runs from the app's own first step to its first frame.
      zh: 缺少系统的启动标记，因此从应用自身的第一步计到首帧。
    unfinished:
      en: The trace ends before the launch does, so it took at least this long.
      zh: Trace 在启动完成前结束，实际耗时不少于此值。
  side:
    app: {en: Most of the time is the app's own., zh: 大部分时间属于应用自身。}
    system: {en: "Most of the time is the system's, not the app's.", zh: 大部分时间属于系统，而非应用。}
