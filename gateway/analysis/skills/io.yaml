description: Uninterruptible waits by thread and by cause, and block device requests.
scene: io
requires: [scheduling]
wants: [blocked_reasons]

tables:
  by_thread:
    title: {en: Uninterruptible waits by thread, zh: 各线程的不可中断等待}
    limit: 10
    columns: {
      thread: text, process: text, blocked_ms: ms, disk_ms: ms, waits: number, longest_ms: ms, blocked_function: text,
      start_ts: timestamp, end_ts: timestamp}
  by_cause:
    title: {en: Uninterruptible waits by cause, zh: 不可中断等待的原因}
    limit: 10
    columns: {wait: text, blocked_function: text, blocked_ms: ms, waits: number}
  requests:
    title: {en: Block device requests, zh: 块设备请求}
    columns: {device: id, requests: number, mean_ms: ms, longest_ms: ms}
  headline:
    title: {en: Uninterruptible waits in all, zh: 不可中断等待合计}
    columns: {blocked_ms: ms, disk_ms: ms, waits: number}

rules:
  - table: headline
    id: total
    cause: io_total
    see: [by_cause, requests]
    title:
      en: "Threads spent {blocked_ms} ms in uninterruptible waits[, {disk_ms} ms of it on disk I/O]"
      zh: "各线程的不可中断等待共 {blocked_ms} ms[，其中磁盘 I/O 为 {disk_ms} ms]"
    description:
      - en: "Waits: {waits}. They matter only where a thread that the user waits for is held up."
        zh: "共 {waits} 次。只有拖慢了用户正在等待的线程时才构成问题。"
  - table: by_thread
    id: "thread:{process}:{thread}"
    cause: io
    explained: blocked_ms
    title: {en: "The thread {thread}[ of {process}] was blocked for {blocked_ms} ms", zh: "[{process} 的]线程 {thread} 阻塞了 {blocked_ms} ms"}
    description:
      - {en: "Of that, {disk_ms} ms was disk I/O.", zh: "其中磁盘 I/O 为 {disk_ms} ms。"}
      - {en: "The longest wait took {longest_ms} ms[, in the kernel's {blocked_function}].", zh: "最长一次 {longest_ms} ms[，阻塞在内核函数 {blocked_function}]。"}
