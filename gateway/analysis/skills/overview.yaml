description: What the trace holds, and whether data was lost or the file was cut short.
scene: quality
wants: [content]

tables:
  contents:
    title: {en: What the trace holds, zh: Trace 的内容}
    columns: {
      format: text, duration_ms: ms, device: text, sdk: number, processes: number, slices: number, unclosed_slices: number,
      sched_rows: number, counter_values: number, timeline_frames: number, samples: number, heap_objects: number,
      allocations: number, logs: number, android: number, readable: number, unreadable: number,
      trace_start_ts: timestamp, trace_end_ts: timestamp}
  quality:
    title: {en: Data loss and parse errors, zh: 数据丢失与解析错误}
    columns: {problem: text, statistic: text, events: number, severity: text, matters: number}

rules:
  - table: contents
    when: unreadable
    id: empty
    cause: empty
    severity: warning
    title: {en: Nothing could be read from this trace, zh: 无法从该 Trace 读出任何内容}
    description:
      - en: "The trace processor read it[ as {format}] and found no events, so nothing can be said about performance."
        zh: "解析器[按 {format} 格式]读取了该文件，但没有找到任何事件，因此无法对性能下结论。"
    advice: [{en: "Record it again in Perfetto's protobuf format.", zh: 请用 Perfetto 的 protobuf 格式重新录制。}]
  - table: quality
    when: matters
    limit: 4
    id: "{problem}:{statistic}"
    cause: "{problem}"
    severity: "{severity}"
    title: "{problem:problem}"
    description: ["{problem:effect}"]
    advice: ["{problem:remedy}"]
  - table: contents
    when: readable
    id: contents
    cause: contents
    title:
      en: "The trace[ is {duration_ms} ms long and] is in the format {format}"
      zh: "Trace 的格式为 {format}[，时长 {duration_ms} ms]"
    description:
      - en: "Slices: {slices}[, of which {unclosed_slices} never closed]."
        zh: "包含 {slices} 个 slice[，其中 {unclosed_slices} 个未结束]。"
      - {en: "Scheduling rows: {sched_rows}.", zh: "包含 {sched_rows} 条调度记录。"}
      - {en: "Counter values: {counter_values}.", zh: "包含 {counter_values} 个计数器取值。"}
      - {en: "Stack samples: {samples}.", zh: "包含 {samples} 个调用栈采样。"}
      - {en: "Objects in heap dumps: {heap_objects}.", zh: "包含一份堆转储，共 {heap_objects} 个对象。"}
      - {en: "Log lines: {logs}.", zh: "包含 {logs} 行日志。"}
      - {en: "The device is {device}.", zh: "设备是 {device}。"}

phrases:
  problem:
    cut_short: {en: The trace looks cut short, zh: Trace 看起来被截断了}
    data_loss: {en: "Data was lost while recording: {statistic} is {events}", zh: "录制时有数据丢失：{statistic} 为 {events}"}
    overwritten: {en: The start of the recording was overwritten, zh: 录制的开头部分已被覆盖}
    unparsed: {en: "The trace processor could not parse {events} of the events", zh: "解析器无法解析其中 {events} 个事件"}
  effect:
    cut_short:
      en: It lacks the closing records of a finished recording. Process names, late events and whole breakdowns may be missing.
      zh: 缺少完整录制应有的结尾记录。进程名、靠后的事件乃至整段分析都可能缺失。
    data_loss:
      en: Thread states and slices near the loss may be wrong or missing.
      zh: 丢失位置附近的线程状态和 slice 可能有误或缺失。
    overwritten:
      en: The ring buffer wrapped, so early events and some process names may be missing.
      zh: 环形缓冲区已回绕，早期事件和部分进程名可能缺失。
    unparsed: {en: "They are left out of every result ({statistic}).", zh: "所有结果都不包含这些事件（{statistic}）。"}
  remedy:
    cut_short:
      en: Copy the file again once recording has stopped, and compare its size with the one on the device.
      zh: 请在录制结束后重新拷贝文件，并与设备上的文件大小核对。
    data_loss: &buffers
      en: Record again with larger buffers (buffers.size_kb, ftrace_config.buffer_size_kb) or fewer events.
      zh: 请加大缓冲区（buffers.size_kb、ftrace_config.buffer_size_kb）或减少事件后重新录制。
    overwritten: *buffers
