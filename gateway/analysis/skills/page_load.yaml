description: Chrome navigations with their first and largest contentful paint, and long main-thread tasks.
scene: page_load
requires: [browser_events]
wants: [navigations]

tables:
  navigations:
    title: {en: Navigations, zh: 页面导航}
    limit: 30
    columns: {
      number: number, url: text, visit: number, fcp_ms: ms, lcp_ms: ms, load_ms: ms, largest: text, severity: text,
      start_ts: timestamp, end_ts: timestamp}
  summary:
    title: {en: All navigations, zh: 导航概况}
    columns: {navigations: number, url: text, slowest_ms: ms, median_fcp_ms: ms}
  browser_tasks:
    title: {en: Long main-thread tasks, zh: 主线程长任务}
    limit: 10
    columns: {task: text, posted_from: text, thread: text, task_ms: ms, long_tasks: number, start_ts: timestamp, end_ts: timestamp}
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
  - table: navigations
    limit: 30
    id: "load:{url}:{visit}"
    cause: page_load
    severity: "{severity}"
    explained: load_ms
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
    symbols: [posted_from, task]
    title: {en: "The longest main-thread task took {task_ms} ms", zh: "最长的主线程任务耗时 {task_ms} ms"}
    description:
      - en: "It is {task} on {thread}[, posted from {posted_from}]. Long tasks in all: {long_tasks}."
        zh: "它是 {thread} 上的 {task}[，由 {posted_from} 投递]。长任务共 {long_tasks} 个。"
    advice: [{en: Split long tasks so that input and painting can run between the parts., zh: 拆分长任务，让输入和绘制能在其间执行。}]

phrases:
  largest:
    none: {en: No largest contentful paint was recorded for it., zh: 没有记录到它的最大内容绘制。}
