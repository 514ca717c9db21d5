description: Chrome navigations with their first and largest contentful paint, what delayed it, and long main-thread tasks.
scene: page_load
requires: [browser_events]
wants: [navigations, page_requests]

tables:
  causes:
    title: {en: What delayed the paint, zh: 推迟绘制的原因}
    limit: 10
    columns: {
      url: text, visit: number, load_ms: ms, cause: text, cause_ms: ms, share_pct: "%", resource: text, script: text,
      function: text, layout_ms: ms, severity: text, start_ts: timestamp, end_ts: timestamp}
  navigations:
    title: {en: Navigations, zh: 页面导航}
    limit: 30
    columns: {
      number: number, url: text, visit: number, fcp_ms: ms, lcp_ms: ms, load_ms: ms, unexplained_ms: ms,
      largest: text, severity: text, start_ts: timestamp, end_ts: timestamp}
  summary:
    title: {en: All navigations, zh: 导航概况}
    columns: {navigations: number, url: text, slowest_ms: ms, median_fcp_ms: ms}
  browser_tasks:
    title: {en: Long main-thread tasks, zh: 主线程长任务}
    limit: 10
    columns: {
      task: text, posted_from: text, thread: text, task_ms: ms, long_tasks: number, script: text, function: text,
      layout_ms: ms, start_ts: timestamp, end_ts: timestamp}
  headline:
    title: {en: Median paint times, zh: 绘制时间中位数}
    columns: {url: text, navigations: number, fcp_ms: ms, lcp_ms: ms}

rules:
  - table: summary
    id: navigations
    cause: navigations
    see: [navigations]
    title:
      en: "Of {navigations} navigations, the slowest took {slowest_ms} ms to paint"
      zh: "{navigations} 次导航中，最慢的一次绘制耗时 {slowest_ms} ms"
    description:
      - {en: "That was {url}.", zh: "页面是 {url}。"}
      - {en: "The median first contentful paint is {median_fcp_ms} ms.", zh: "首次内容绘制的中位数为 {median_fcp_ms} ms。"}
  - table: causes
    limit: 3
    id: "{cause}:{url}:{visit}"
    cause: "{cause}"
    severity: "{severity}"
    explained: cause_ms
    symbols: [function]
    see: [navigations]
    title:
      en: "{cause:delay} took {cause_ms} ms of the {load_ms} ms before the page painted"
      zh: "{cause:delay}，耗时 {cause_ms} ms；页面在 {load_ms} ms 后才完成绘制"
    description:
      - {en: "That is {share_pct}% of this load of {url}.", zh: "占 {url} 本次加载的 {share_pct}%。"}
      - "{cause:delay_detail}"
    advice: ["{cause:delay_advice}"]
  - table: navigations
    limit: 30
    id: "load:{url}:{visit}"
    cause: page_load
    severity: "{severity}"
    explained: unexplained_ms
    title:
      en: "Navigation {number}: first contentful paint at {fcp_ms} ms[, largest at {lcp_ms} ms]"
      zh: "第 {number} 次导航：首次内容绘制 {fcp_ms} ms[，最大内容绘制 {lcp_ms} ms]"
    description:
      - {en: "The page is {url}.", zh: "页面是 {url}。"}
      - "{largest:largest}"
  - table: browser_tasks
    id: "long_task:{task}"
    cause: long_task
    explained: task_ms
    symbols: [function, posted_from, task]
    title: {en: "The longest main-thread task took {task_ms} ms", zh: "最长的主线程任务耗时 {task_ms} ms"}
    description:
      - en: "It is {task} on {thread}[, posted from {posted_from}]. Long tasks in all: {long_tasks}."
        zh: "它是 {thread} 上的 {task}[，由 {posted_from} 投递]。长任务共 {long_tasks} 个。"
      - "{task:web_work}"
    advice: ["{task:web_advice}"]

phrases:
  delay:
    server: {en: Waiting for the server's first response, zh: 等待服务器的首个响应}
    long_tasks: {en: "Running long tasks[, above all in {function},]", zh: "执行长任务[（主要在 {function}）]"}
    blocking_request: {en: "Loading the render-blocking {resource}", zh: "加载阻塞渲染的 {resource}"}
    late_request: {en: "Loading {resource}", zh: "加载 {resource}"}
  delay_detail:
    server: {en: Redirects and connecting are included., zh: 其中包含重定向和建立连接的时间。}
    long_tasks: {en: "The page's main thread could not paint during them. {cause:web_work}", zh: "页面主线程在此期间无法绘制。{cause:web_work}"}
    late_request: {en: "The paint came right after this request ended, so it probably waited for it.", zh: 该请求结束后随即发生绘制，因此绘制很可能在等待它。}
  delay_advice:
    server:
      en: "Cache the page or make the server answer sooner, and avoid redirects. The page's own code has not run yet."
      zh: 缓存页面或让服务器更快响应，并避免重定向。此时页面自身的代码尚未运行。
    long_tasks: {en: "{cause:web_advice}", zh: "{cause:web_advice}"}
    blocking_request:
      en: Inline what the first screen needs, and load the rest without blocking (defer, async or media).
      zh: 内联首屏所需的部分，其余以不阻塞的方式加载（defer、async 或 media）。
    late_request:
      en: Make it smaller, serve it from a cache, or preload it with a high priority.
      zh: 减小其体积、使用缓存，或以高优先级预加载。
  largest:
    none: {en: No largest contentful paint was recorded for it., zh: 没有记录到它的最大内容绘制。}
