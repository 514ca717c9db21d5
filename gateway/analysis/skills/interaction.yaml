description: Latency from an input event to its frame, stage by stage, and what held up the slowest.
scene: interaction
requires: [any_input]
wants: [input_frames, scheduling]

tables:
  subjects:
    title: {en: The slowest input event of each app, zh: 各应用最慢的输入事件}
    columns: {
      package: text, events: number, latency_ms: ms, delivery_ms: ms, handling_ms: ms, drawing_ms: ms, display_ms: ms,
      severity: text, start_ts: timestamp}
  causes:
    title: {en: Causes of the slowest response, zh: 最慢响应的原因}
    limit: 6
    columns: {
      package: text, latency_ms: ms, cause: text, place: text, severity: text, cause_ms: ms, share_pct: "%", site: text,
      section: text, part_ms: ms, owner_method: text, peer_thread: text, peer_process: text, end_thread: text,
      end_process: text, end_state: text, end_slice: text, blocked_function: text, hog: text, doubt: text, start_ts: timestamp,
      end_ts: timestamp}
  chains:
    title: {en: What the slowest response waited for, zh: 最慢响应的等待链}
    chart: wait_chain
    limit: 8
    columns: {chain: text, cause: text, state: text, slice: text, chain_ms: ms}
  web_inputs:
    title: {en: The slowest interaction with a web page, zh: 网页上最慢的一次交互}
    requires: [web_interactions]
    columns: {
      event: text, latency_ms: ms, delivery_ms: ms, handling_ms: ms, drawing_ms: ms, task_ms: ms, script: text,
      function: text, layout_ms: ms, severity: text, start_ts: timestamp, end_ts: timestamp}
  headline:
    title: {en: Input latency, zh: 输入延迟}
    columns: {package: text, events: number, p50_ms: ms, p90_ms: ms}

rules:
  - table: subjects
    limit: 3
    id: "latency:{package}"
    cause: input_latency
    severity: "{severity}"
    see: [headline]
    title:
      en: "The slowest of {events} input events in {package} took {latency_ms} ms"
      zh: "{package} 的 {events} 个输入事件中，最慢的耗时 {latency_ms} ms"
    description:
      - {en: "It reached the app after {delivery_ms} ms.", zh: "送达应用用了 {delivery_ms} ms。"}
      - {en: "Handling took {handling_ms} ms.", zh: "处理用了 {handling_ms} ms。"}
      - {en: "The next frame was drawn {drawing_ms} ms later[, and shown {display_ms} ms after that].", zh: "再过 {drawing_ms} ms 完成下一帧的绘制[，又过 {display_ms} ms 显示]。"}
  - table: causes
    limit: 3
    id: "{package}:{cause}:{place}"
    cause: "{cause}"
    severity: "{severity}"
    explained: cause_ms
    symbols: [owner_method, site, end_slice]
    see: [chains, subjects]
    title:
      en: "{cause:cause_name} took {cause_ms} ms of a {latency_ms} ms response to input"
      zh: "{cause:cause_name}耗时 {cause_ms} ms，这次输入响应共 {latency_ms} ms"
    description:
      - {en: "That is {share_pct}% of the UI thread's time in {package}.", zh: "占 {package} UI 线程时间的 {share_pct}%。"}
      - "{cause:cause_detail}"
    advice: ["{cause:cause_advice}"]
  - table: web_inputs
    id: "web:{event}"
    cause: web_input
    severity: "{severity}"
    explained: latency_ms
    symbols: [function]
    title:
      en: "The page's slowest interaction, a {event}, took {latency_ms} ms"
      zh: "页面上最慢的交互是一次 {event}，耗时 {latency_ms} ms"
    description:
      - en: "It waited {delivery_ms} ms, its handlers ran for {handling_ms} ms, and the next paint came {drawing_ms} ms later."
        zh: "它等待了 {delivery_ms} ms，处理函数运行了 {handling_ms} ms，再过 {drawing_ms} ms 完成下一次绘制。"
      - {en: "The longest task meanwhile took {task_ms} ms. {task_ms:web_work}", zh: "其间最长的任务耗时 {task_ms} ms。{task_ms:web_work}"}
    advice: ["{task_ms:web_advice}"]
