description: Where the time goes in any trace, by slice self time; GPU kernels where there are any.
scene: general
requires: [timed_slices]

tables:
  self_time:
    title: {en: Slices by self time, zh: 按自身耗时排序的 slice}
    chart: breakdown
    limit: 15
    columns: {
      phase: text, self_ms: ms, share_pct: "%", calls: number, longest_ms: ms, thread: text, process: text,
      detail: text, start_ts: timestamp, end_ts: timestamp}
  parked:
    title: {en: Long waits outside the main thread, zh: 主线程之外的长时间等待}
    limit: 5
    columns: {phase: text, self_ms: ms, calls: number}
  kernels:
    title: {en: GPU kernels by total time, zh: 按总耗时排序的 GPU kernel}
    limit: 10
    columns: {kernel: text, calls: number, total_ms: ms, all_kernels_ms: ms, trace_ms: ms, gpu: text}
  headline:
    title: {en: Self time by name, zh: 各名称的自身耗时}
    limit: 10
    columns: {slice: text, self_ms: ms, calls: number}

rules:
  - table: self_time
    limit: 3
    id: "self_time:{phase}"
    cause: self_time
    explained: self_ms
    symbols: [phase]
    title: {en: "{phase} takes {self_ms} ms of self time", zh: "{phase} 的自身耗时为 {self_ms} ms"}
    description:
      - en: "That is {share_pct}% of all time in slices, waiting included. Calls: {calls}; the longest took {longest_ms} ms[ on {thread}][ in {process}]."
        zh: "占全部 slice 时间（含等待）的 {share_pct}%。共 {calls} 次，最长一次 {longest_ms} ms[，线程是 {thread}][，进程是 {process}]。"
      - {en: "That call was for {detail}.", zh: "该次调用针对 {detail}。"}
  - table: parked
    id: "parked:{phase}"
    cause: background_wait
    title: {en: "Background threads waited {self_ms} ms in {phase}", zh: "后台线程在 {phase} 中等待了 {self_ms} ms"}
    description:
      - {en: "That is left out of the ranking: it matters only if they had work to do.", zh: 这部分不参与排名：只有它们确有工作要做时才有影响。}
  - table: kernels
    id: "kernel:{kernel}"
    cause: gpu_kernel
    explained: total_ms
    symbols: [kernel]
    title:
      en: "The top GPU kernel is {kernel}: {total_ms} ms in {calls} calls"
      zh: "耗时最多的 GPU kernel 是 {kernel}：{calls} 次调用共 {total_ms} ms"
    description:
      - en: "All kernels together take {all_kernels_ms} ms of the {trace_ms} ms trace.[ {gpu:gpu}]"
        zh: "全部 kernel 合计 {all_kernels_ms} ms，而 Trace 长 {trace_ms} ms。[{gpu:gpu}]"

phrases:
  gpu:
    idle: {en: "The GPU is mostly idle, so faster kernels would change little.", zh: GPU 大部分时间空闲，加速 kernel 的收益很小。}
