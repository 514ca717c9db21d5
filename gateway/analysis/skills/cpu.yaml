description: CPU time by thread and process, waits for a core, and frequency by core.
scene: cpu
requires: [scheduling]

tables:
  busiest:
    title: {en: Threads by CPU time, zh: 按 CPU 时间排序的线程}
    limit: 10
    columns: {
      thread: text, tid: text, process: text, cpu_ms: ms, core_pct: "%", runnable_ms: ms, small_core_pct: "%",
      severity: text, utid: id}
  load:
    title: {en: CPU load, zh: CPU 负载}
    columns: {busy_pct: "%", cores: number, span_ms: ms, process: text, cpu_ms: ms, severity: text}
  headline:
    title: {en: Processes by CPU time, zh: 按 CPU 时间排序的进程}
    limit: 10
    columns: {process: text, cpu_ms: ms}
  delayed:
    title: {en: Threads by time spent waiting for a core, zh: 按等待 CPU 时间排序的线程}
    limit: 5
    columns: {thread: text, process: text, runnable_ms: ms, longest_wait_ms: ms, cpu_ms: ms, utid: id}
  frequencies:
    title: {en: Frequency by core, zh: 各核心的频率}
    limit: 32
    columns: {cpu: id, mean_mhz: MHz, top_mhz: MHz, lowest_limit_mhz: MHz, is_capped: number}

rules:
  - table: busiest
    id: "thread:{process}:{thread}"
    cause: busy_thread
    severity: "{severity}"
    explained: cpu_ms
    title:
      en: "The busiest thread is {thread} (tid {tid}), with {cpu_ms} ms of CPU time"
      zh: "最忙的线程是 {thread}（tid {tid}），CPU 时间 {cpu_ms} ms"
    description:
      - {en: "It belongs to {process}.", zh: "它属于 {process}。"}
      - {en: "That is {core_pct}% of one core; idle time does not count.", zh: "相当于一个核心的 {core_pct}%；空闲时间不计在内。"}
      - {en: "It waited {runnable_ms} ms for a core.", zh: "它等待 CPU 共 {runnable_ms} ms。"}
      - {en: "It spent {small_core_pct}% of its CPU time on small cores.", zh: "其 CPU 时间的 {small_core_pct}% 在小核上。"}
  - table: load
    id: load
    cause: cpu_load
    severity: "{severity}"
    see: [headline, delayed, frequencies]
    title: {en: "The {cores} cores were {busy_pct}% busy over {span_ms} ms", zh: "{span_ms} ms 内，{cores} 个核心的占用率为 {busy_pct}%"}
    description:
      - {en: "The busiest process is {process}, with {cpu_ms} ms.", zh: "最忙的进程是 {process}，共 {cpu_ms} ms。"}
  - table: frequencies
    when: is_capped
    id: capped
    cause: frequency_cap
    severity: low
    title:
      en: "A core that reaches {top_mhz} MHz was limited to {lowest_limit_mhz} MHz"
      zh: "一个最高 {top_mhz} MHz 的核心被限制到 {lowest_limit_mhz} MHz"
    description: [{en: Thermal throttling and battery saver both do this., zh: 温控降频和省电模式都会造成这种限制。}]
    advice: [{en: "Let the device cool, turn off battery saver, and measure again.", zh: 请等设备冷却并关闭省电模式后重新测量。}]
