description: Frames against their real deadline by app and layer, and the causes over all missed frames.
scene: scrolling
requires: [frame_events, frames]
wants: [frame_timeline, render_thread, scheduling, wakeups, blocked_reasons]

tables:
  causes:
    title: {en: Causes over the missed frames, zh: 超时帧的原因}
    limit: 10
    columns: {
      package: text, frames: number, missed: number, examined: number, deadline_ms: ms, cause: text, place: text,
      severity: text, cause_ms: ms, share_pct: "%", site: text, section: text, part_ms: ms, owner_method: text,
      peer_thread: text, peer_process: text, end_thread: text, end_process: text, end_state: text, end_slice: text,
      blocked_function: text, hog: text, doubt: text, start_ts: timestamp, end_ts: timestamp}
  subjects:
    title: {en: Frames by app, zh: 各应用的帧}
    limit: 10
    columns: {
      package: text, frames: number, missed: number, missed_pct: "%", deadline_ms: ms, p50_ms: ms, p90_ms: ms, p99_ms: ms,
      longest_ms: ms, worst_overrun_ms: ms, stuffed: number, mispredicted: number, dropped: number,
      compositor_late: number, source: text, notable: number, upid: id}
  worst_frames:
    title: {en: The frames that overran most, zh: 超时最多的帧}
    limit: 8
    columns: {
      package: text, start_ts: timestamp, frame_ms: ms, deadline_ms: ms, overrun_ms: ms, late_start_ms: ms,
      ui_thread_ms: ms, render_thread_ms: ms, gpu_ms: ms, cause: text}
  compositor:
    title: {en: Frames that SurfaceFlinger made late, zh: 因 SurfaceFlinger 而延迟的帧}
    columns: {app_frames: number, frames: number, late_ms: ms, severity: text}
  all_layers:
    title: {en: All layers together, zh: 所有图层合计}
    columns: {layer_frames: number, missed: number, layers: number}
  layers:
    title: {en: Frames by layer, zh: 各图层的帧}
    limit: 10
    columns: {package: text, layer: text, frames: number, missed: number, stuffed: number, longest_ms: ms}
  phases:
    title: {en: Missed frames by self time, zh: 超时帧内各阶段的自身耗时}
    chart: breakdown
    limit: 12
    columns: {phase: text, self_ms: ms, share_pct: "%"}
  states:
    title: {en: Thread states in missed frames, zh: 超时帧内的线程状态}
    chart: states
    requires: [scheduling]
    columns: {state: text, state_ms: ms, share_pct: "%"}
  chains:
    title: {en: What missed frames waited for, zh: 超时帧的等待链}
    chart: wait_chain
    limit: 8
    columns: {chain: text, cause: text, state: text, slice: text, chain_ms: ms}
  headline:
    title: {en: Frame times, zh: 帧耗时}
    limit: 10
    columns: {package: text, frames: number, missed: number, missed_pct: "%", p50_ms: ms, p90_ms: ms, p99_ms: ms}
  frame_times:
    title: {en: Frames against their deadline, zh: 各帧耗时与截止时间}
    chart: frames
    limit: 300
    columns: {start_ts: timestamp, frame_ms: ms, deadline_ms: ms, missed: number}

rules:
  - table: subjects
    when: notable
    limit: 3
    id: "frames:{package}"
    cause: frames
    see: [frame_times, worst_frames, layers]
    title:
      en: "{missed} of the {frames} frames of {package} missed the deadline[ of {deadline_ms} ms]"
      zh: "{package} 的 {frames} 帧中有 {missed} 帧超过截止时间[（{deadline_ms} ms）]"
    description:
      - en: "That is {missed_pct}%. The median frame took {p50_ms} ms, and the longest {longest_ms} ms."
        zh: "超时比例为 {missed_pct}%。帧耗时中位数为 {p50_ms} ms，最长 {longest_ms} ms。"
      - {en: "The worst overrun was {worst_overrun_ms} ms.", zh: "最严重的一帧超时 {worst_overrun_ms} ms。"}
      - en: "Another {stuffed} had only buffer stuffing, which adds latency and drops nothing."
        zh: "另有 {stuffed} 帧只是 Buffer Stuffing，它增加延迟，但不丢帧。"
      - en: "Another {mispredicted} had only a prediction error, which is not the app's fault."
        zh: "另有 {mispredicted} 帧只是预测误差，并非应用的问题。"
      - {en: "SurfaceFlinger made {compositor_late} more late.", zh: "另有 {compositor_late} 帧因 SurfaceFlinger 而延迟。"}
      - {en: "Frames never shown: {dropped}.", zh: "有 {dropped} 帧未被显示。"}
      - "{source:source}"
  - table: all_layers
    id: all_layers
    cause: frames
    see: [layers]
    title:
      en: "Over all {layers} layers, {missed} of {layer_frames} frames missed their app's deadline"
      zh: "全部 {layers} 个图层的 {layer_frames} 帧中，有 {missed} 帧超过应用的截止时间"
    description:
      - en: Buffer stuffing or a prediction error alone is not counted as the app's jank.
        zh: 仅有 Buffer Stuffing 或预测误差的帧不计为应用卡顿。
  - table: causes
    limit: 6
    id: "{package}:{cause}:{place}"
    cause: "{cause}"
    severity: "{severity}"
    explained: cause_ms
    symbols: [owner_method, site, end_slice]
    see: [worst_frames, chains, phases]
    title:
      en: "{cause:cause_name} took {cause_ms} ms in the missed frames of {package}"
      zh: "{package} 的超时帧中，{cause:cause_name}耗时 {cause_ms} ms"
    description:
      - en: "{missed} of {frames} frames missed the deadline[ of {deadline_ms} ms]. This is {share_pct}% of the time in the {examined} examined."
        zh: "{frames} 帧中有 {missed} 帧超过截止时间[（{deadline_ms} ms）]。在已分析的 {examined} 帧中，此项占 {share_pct}%。"
      - "{cause:cause_detail}"
    advice: ["{cause:cause_advice}"]
  - table: compositor
    id: surfaceflinger
    cause: surfaceflinger
    severity: "{severity}"
    explained: late_ms
    title:
      en: "SurfaceFlinger or the display made {app_frames} of {frames} frames late"
      zh: "{frames} 帧中有 {app_frames} 帧因 SurfaceFlinger 或显示硬件而延迟"
    description:
      - en: "The app finished these frames on time. Composition overran by {late_ms} ms in all."
        zh: "应用按时完成了这些帧，合成阶段共超时 {late_ms} ms。"
    advice:
      - en: Look at SurfaceFlinger's main thread, GPU composition and the number of layers. The app's UI thread is not the cause.
        zh: 请查看 SurfaceFlinger 主线程、GPU 合成和图层数量。原因不在应用的 UI 线程。

phrases:
  source:
    slices:
      en: Frames are timed from doFrame to the end of DrawFrame, against an estimated deadline.
      zh: 帧耗时从 doFrame 计到 DrawFrame 结束，截止时间为估计值。
    ui_only:
      en: These are the UI thread's doFrame slices alone, against an estimated deadline; RenderThread was not recorded.
      zh: 这里只有 UI 线程的 doFrame，截止时间为估计值；没有记录 RenderThread。
    ui_on_time:
      en: The UI thread is not slow. These are its doFrame slices alone, against an estimated deadline; RenderThread was not recorded.
      zh: UI 线程并不慢。这里只有它的 doFrame，截止时间为估计值；没有记录 RenderThread。
