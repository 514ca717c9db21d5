description: Memory by process and kind, steady growth, GC churn, and low-memory kills with their OOM score.
scene: memory
requires: [memory_events]

tables:
  growth:
    title: {en: Memory that keeps growing, zh: 持续增长的内存}
    limit: 10
    columns: {process: text, kind: text, first_floor_mb: MB, last_floor_mb: MB, grew_mb: MB, span_s: s, severity: text, start_ts: timestamp, end_ts: timestamp}
  kills:
    title: {en: Low-memory kills, zh: 低内存杀进程}
    requires: [kill_markers]
    columns: {process: text, oom_score_adj: number, kill_reason: text, kills: number, severity: text, start_ts: timestamp}
  churn:
    title: {en: Garbage collections, zh: 垃圾回收}
    limit: 5
    columns: {process: text, collections: number, gc_ms: ms, span_s: s, severity: text, start_ts: timestamp, end_ts: timestamp}
  headline:
    title: {en: Peak memory by process, zh: 各进程的内存峰值}
    limit: 10
    columns: {process: text, peak_rss: B, peak_anon: B, peak_file: B, peak_swap: B, peak_java_heap: B}
  largest:
    title: {en: The largest process, zh: 内存最大的进程}
    columns: {process: text, peak_mb: MB, peak_rss: B, peak_anon: B, peak_file: B}
  available:
    title: {en: Memory available on the device, zh: 设备可用内存}
    columns: {least_available: B, most_available: B}

rules:
  - table: largest
    id: "rss:{process}"
    cause: peak_rss
    see: [headline, available]
    title: {en: "{process} has the highest RSS: {peak_mb} MB ({peak_rss} bytes)", zh: "{process} 的 RSS 最高：{peak_mb} MB（{peak_rss} 字节）"}
    description:
      - en: "At their peaks, {peak_anon} bytes were anonymous[ and {peak_file} bytes backed by files]."
        zh: "峰值时匿名内存为 {peak_anon} 字节[，文件映射为 {peak_file} 字节]。"
      - {en: Size alone does not show a leak., zh: 仅凭大小不能说明存在泄漏。}
  - table: kills
    limit: 3
    id: "kill:{process}"
    cause: low_memory_kill
    severity: "{severity}"
    title:
      en: "{process} was killed for memory[, at an OOM score of {oom_score_adj}]"
      zh: "{process} 因内存不足被杀[，OOM 分数为 {oom_score_adj}]"
    description:
      - {en: "The reason was {kill_reason}.", zh: "原因是 {kill_reason}。"}
      - "{severity:kill}"
      - {en: "Kills in all: {kills}.", zh: "共 {kills} 次。"}
    advice: ["{severity:kill_advice}"]
  - table: growth
    limit: 3
    id: "growth:{process}:{kind}"
    cause: memory_growth
    severity: "{severity}"
    title:
      en: "The {kind:memory} of {process} grew steadily, by {grew_mb} MB"
      zh: "{process} 的{kind:memory}持续增长了 {grew_mb} MB"
    description:
      - en: "Over {span_s} s its floor rose from {first_floor_mb} MB to {last_floor_mb} MB. A leak or a filling cache looks like this."
        zh: "在 {span_s} s 内，其低点从 {first_floor_mb} MB 升到 {last_floor_mb} MB。这可能是泄漏，也可能是缓存在增长。"
    advice:
      - en: Take a heap dump and a native heap profile while it grows, to see what holds the memory.
        zh: 在增长期间抓取堆转储和 Native 堆剖析，查看是谁持有内存。
  - table: churn
    id: "gc:{process}"
    cause: gc_churn
    severity: "{severity}"
    title:
      en: "Garbage collection (GC) in {process} took {gc_ms} ms"
      zh: "{process} 的垃圾回收（GC）耗时 {gc_ms} ms"
    description:
      - {en: "Collections: {collections} in {span_s} s.[ {severity:churn}]", zh: "{span_s} s 内共 {collections} 次。[{severity:churn}]"}
    advice: ["{severity:churn_advice}"]

phrases:
  memory:
    rss: {en: resident memory, zh: 常驻内存}
    anon: {en: anonymous memory, zh: 匿名内存}
    shared: {en: shared memory, zh: 共享内存}
    java: {en: Java heap, zh: " Java 堆"}
    gpu: {en: GPU memory, zh: " GPU 内存"}
  kill:
    info: {en: "Killing an app in the background is routine.", zh: 杀掉后台应用属于常规行为。}
    low: {en: It is not known to have been visible or cached., zh: 无法确认它当时是可见的还是已被缓存。}
    "*": {en: The user could see or hear it at the time., zh: 它当时对用户可见或可感知。}
  kill_advice:
    critical: &shrink {en: "Find the process whose memory peaked just before the kill, and shrink that peak.", zh: 找出被杀前内存达到峰值的进程，并降低该峰值。}
    high: *shrink
  churn:
    warning: {en: "That is churn: memory is allocated and thrown away at a high rate.", zh: 这是内存抖动：内存被高频地分配又丢弃。}
  churn_advice:
    warning: {en: "Record a Java allocation profile, and reuse the objects that are allocated most.", zh: 请录制 Java 分配剖析，并复用分配最多的对象。}
