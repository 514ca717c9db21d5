description: What held up apps' main threads anywhere in the trace - the longest tasks, binder calls and lock contention.
scene: blocking
requires: [app_threads]
wants: [scheduling, binder_calls]

tables:
  causes:
    title: {en: Causes of the longest main-thread tasks, zh: 主线程最长任务的原因}
    requires: [any_task]
    limit: 6
    columns: {
      package: text, task: text, task_ms: ms, cause: text, place: text, severity: text, cause_ms: ms, share_pct: "%",
      site: text, section: text, part_ms: ms, owner_method: text, peer_thread: text, peer_process: text,
      end_thread: text, end_process: text, end_state: text, end_slice: text, blocked_function: text, hog: text, doubt: text,
      start_ts: timestamp, end_ts: timestamp}
  binder_calls:
    title: {en: "Binder calls, main threads first", zh: Binder 调用（主线程在前）}
    limit: 10
    columns: {process: text, thread: text, server: text, calls: number, wait_ms: ms, longest_ms: ms, start_ts: timestamp, end_ts: timestamp}
  locks:
    title: {en: "Lock contention, main threads first", zh: 锁竞争（主线程在前）}
    limit: 10
    columns: {
      process: text, thread: text, owner: text, owner_method: text, waits: number, wait_ms: ms, longest_ms: ms,
      start_ts: timestamp, end_ts: timestamp}
  chains:
    title: {en: What the longest task waited for, zh: 最长任务的等待链}
    chart: wait_chain
    requires: [any_task]
    limit: 8
    columns: {chain: text, cause: text, state: text, slice: text, chain_ms: ms}
  headline:
    title: {en: Main-thread waits, zh: 主线程的等待}
    limit: 10
    columns: {process: text, binder_ms: ms, lock_ms: ms}

rules:
  - table: causes
    limit: 3
    id: "{package}:{task}:{cause}:{place}"
    cause: "{cause}"
    severity: "{severity}"
    explained: cause_ms
    symbols: [owner_method, site, end_slice]
    see: [chains]
    title:
      en: "{cause:cause_name} took {cause_ms} ms of a {task_ms} ms main-thread task"
      zh: "{cause:cause_name}耗时 {cause_ms} ms，该主线程任务共 {task_ms} ms"
    description:
      - {en: "The task is {task} in {package}.", zh: "该任务是 {package} 的 {task}。"}
      - "{cause:cause_detail}"
    advice: ["{cause:cause_advice}"]
  - table: binder_calls
    id: "binder:{process}:{thread}:{server}"
    cause: binder_calls
    explained: wait_ms
    title:
      en: "The thread {thread} of {process} waited {wait_ms} ms on binder calls[ to {server}]"
      zh: "{process} 的线程 {thread} 等待[发往 {server} 的] Binder 调用共 {wait_ms} ms"
    description: [{en: "Calls: {calls}; the longest took {longest_ms} ms.", zh: "共 {calls} 次，最长一次 {longest_ms} ms。"}]
  - table: locks
    id: "lock:{process}:{thread}:{owner_method}"
    cause: lock_contention
    explained: wait_ms
    symbols: [owner_method]
    title:
      en: "The thread {thread} of {process} waited {wait_ms} ms for a lock[ taken in {owner_method}]"
      zh: "{process} 的线程 {thread} 等待[在 {owner_method} 中获取的]锁共 {wait_ms} ms"
    description:
      - en: "Waits: {waits}; the longest took {longest_ms} ms[, while {owner} held it]."
        zh: "共 {waits} 次，最长一次 {longest_ms} ms[，当时的持有者是 {owner}]。"
