# What to say when a trace lacks something, and the config that records it. Each is named after the query that looks.
gaps:
  content:
    message:
      en: >-
        Nothing could be read from this file: it has no slices, scheduling, counters, samples or heap dump. It may be
        empty, cut short or in a variant of its format that the trace processor does not read. This does not mean that
        the device was healthy.
      zh: 无法从该文件读出任何内容：没有 slice、调度、计数器、采样或堆转储。文件可能为空、被截断，或属于解析器不支持的格式变体。这并不表示设备没有问题。
    config: &app |
      data_sources { config { name: "linux.ftrace" ftrace_config {
        ftrace_events: ["sched/sched_switch", "sched/sched_waking", "sched/sched_blocked_reason", "task/task_newtask",
                        "task/task_rename", "power/cpu_frequency"]
        atrace_categories: ["am", "wm", "gfx", "view", "input", "dalvik", "binder_driver", "aidl", "ss"]
        atrace_apps: "*"
        symbolize_ksyms: true
        compact_sched { enabled: true }
      } } }
      data_sources { config { name: "linux.process_stats" process_stats_config { scan_all_processes_on_start: true } } }
      data_sources { config { name: "android.surfaceflinger.frametimeline" } }
  scheduling:
    message:
      en: The trace has no scheduling data, so it cannot show whether a thread was running, waiting for a CPU or asleep.
      zh: Trace 中没有调度数据，无法判断线程是在运行、等待 CPU 还是休眠。
    config: *app
  wakeups:
    message:
      en: The trace has no wakeup events, so a wait can be followed only through binder calls and named locks.
      zh: Trace 中没有唤醒事件，只能通过 Binder 调用和具名的锁追踪等待。
    config: *app
  app_sections:
    message:
      en: The app's main thread has no slices here, so the trace cannot show which code it was in.
      zh: 应用主线程在这段时间没有 slice，无法得知它在执行哪段代码。
    config: *app
  launch_events:
    message:
      en: The trace holds no app launch, so a startup cannot be measured. Start recording first, then launch the app.
      zh: Trace 中没有应用启动，无法测量启动耗时。请先开始录制，再启动应用。
    config: *app
  launches:
    message:
      en: >-
        No app launch was found (in the package and time range, if you gave them), so a startup cannot be measured.
        Start recording first, then launch the app.
      zh: 没有找到应用启动（如已指定包名或时间范围，则指该范围内），无法测量启动耗时。请先开始录制，再启动应用。
    config: *app
  frames: &frames
    message:
      en: The trace holds no frames (for the package and time range, if you gave them), so jank cannot be measured.
      zh: Trace 中没有帧数据（如已指定包名或时间范围，则指该范围内），无法测量卡顿。
    config: *app
  frame_events: *frames
  frame_timeline: &timeline
    message:
      en: >-
        The trace has no frame timeline, which needs Android 12 or later. Frames are timed from their slices against an
        estimated deadline; the GPU and SurfaceFlinger cannot be seen.
      zh: Trace 中没有 Frame Timeline（需要 Android 12 及以上）。帧耗时由 slice 得出，截止时间为估计值；看不到 GPU 和 SurfaceFlinger 的问题。
    config: *app
  input_frames: *timeline
  render_thread:
    message:
      en: RenderThread was not recorded, so time spent drawing cannot be seen.
      zh: 没有记录 RenderThread，看不到绘制耗时。
    config: *app
  anr_sources:
    message:
      en: The trace has neither ANR reports nor slices of an app's main thread, so it cannot show whether an ANR happened.
      zh: Trace 中既没有 ANR 记录，也没有应用主线程的 slice，无法判断是否发生过 ANR。
    config: *app
  anr_reports:
    message:
      en: The ActivityManager's events were not recorded, so the system's own ANR reports cannot be seen, only long stalls.
      zh: 没有记录 ActivityManager 的事件，看不到系统的 ANR 报告，只能看到长时间的阻塞。
    config: *app
  any_input:
    message:
      en: The trace holds no input events (for the package and time range, if you gave them), so input latency cannot be measured.
      zh: Trace 中没有输入事件（如已指定包名或时间范围，则指该范围内），无法测量输入延迟。
    config: *app
  memory_events:
    message:
      en: The trace has no memory counters, garbage collections or kills, so it cannot show how memory use changed.
      zh: Trace 中没有内存计数器、垃圾回收或杀进程事件，无法得知内存的变化。
    config: |
      data_sources { config { name: "linux.process_stats" process_stats_config {
        scan_all_processes_on_start: true proc_stats_poll_ms: 250 } } }
      data_sources { config { name: "linux.sys_stats" sys_stats_config { meminfo_period_ms: 250 } } }
      data_sources { config { name: "linux.ftrace" ftrace_config {
        ftrace_events: ["kmem/rss_stat", "oom/oom_score_adj_update"] atrace_categories: ["dalvik", "memory"] atrace_apps: ["*", "lmkd"] } } }
  heap_dump:
    message:
      en: The trace has no Java heap dump, so no leak can be named. Put your package's name in this config.
      zh: Trace 中没有 Java 堆转储，无法指出具体的泄漏。请在配置中填入应用的包名。
    config: |
      data_sources { config { name: "android.java_hprof" java_hprof_config { process_cmdline: "YOUR.PACKAGE" } } }
  allocations:
    message:
      en: The trace has no allocation profile, so it cannot show which code holds native memory. Put your package's name in this config.
      zh: Trace 中没有内存分配剖析，无法得知哪些代码占用了 Native 内存。请在配置中填入应用的包名。
    config: |
      data_sources { config { name: "android.heapprofd" heapprofd_config {
        sampling_interval_bytes: 4096 process_cmdline: "YOUR.PACKAGE" } } }
  samples:
    message:
      en: The trace has no CPU samples (for the package and time range, if you gave them), so hot functions cannot be named.
      zh: Trace 中没有 CPU 采样（如已指定包名或时间范围，则指该范围内），无法指出热点函数。
    config: &samples |
      data_sources { config { name: "linux.perf" perf_event_config {
        timebase { frequency: 200 } callstack_sampling { kernel_frames: true } } } }
      data_sources { config { name: "linux.process_stats" process_stats_config { scan_all_processes_on_start: true } } }
  function_names:
    message:
      en: >-
        Most samples have no function name, only a library. A perf.data file holds no names: give the output of
        `perf script` instead. For a Perfetto trace, add them with `traceconv symbolize`.
      zh: 大部分采样没有函数名，只有所在的库。perf.data 文件不含函数名，请改用 `perf script` 的输出；Perfetto Trace 可用 `traceconv symbolize` 补上。
    config: *samples
  blocked_reasons:
    message:
      en: The kernel's reasons for uninterruptible sleep were not recorded, so disk waits cannot be told from other kernel waits.
      zh: 没有记录不可中断睡眠的内核原因，无法区分磁盘等待和其他内核等待。
    config: *app
  power_events:
    message:
      en: The trace has no power rails, battery counters, wakelocks or suspend events, so power use cannot be measured.
      zh: Trace 中没有电源轨、电池计数器、唤醒锁或休眠事件，无法测量功耗。
    config: &power |
      data_sources { config { name: "android.power" android_power_config {
        battery_poll_ms: 1000 collect_power_rails: true
        battery_counters: [BATTERY_COUNTER_CAPACITY_PERCENT, BATTERY_COUNTER_CHARGE, BATTERY_COUNTER_CURRENT] } } }
      data_sources { config { name: "linux.ftrace" ftrace_config {
        ftrace_events: ["power/suspend_resume", "power/wakeup_source_activate", "power/wakeup_source_deactivate"]
        atrace_categories: "power" } } }
  rails:
    message:
      en: The trace has no power rail readings over time, so energy cannot be split by component. Only some devices have rails.
      zh: Trace 中没有随时间变化的电源轨读数，无法按部件拆分能耗。只有部分设备提供电源轨。
    config: *power
  traffic:
    message:
      en: The trace holds no network packets (for the package and time range, if you gave them). Recording them needs Android 14 or later.
      zh: Trace 中没有网络数据包（如已指定包名或时间范围，则指该范围内）。记录数据包需要 Android 14 及以上。
    config: |
      data_sources { config { name: "android.network_packets" network_packet_trace_config { poll_ms: 250 } } }
      data_sources { config { name: "android.packages_list" } }
  navigations:
    message:
      en: The trace holds no page load metrics (in the time range, if you gave one), so paint times cannot be measured.
      zh: Trace 中没有页面加载指标（如已指定时间范围，则指该范围内），无法测量绘制时间。
    config: &chrome |
      data_sources { config { name: "org.chromium.trace_event" chrome_config {
        trace_config: "{\"included_categories\":[\"loading\",\"interactions\",\"blink.user_timing\",\"toplevel\",\"devtools.timeline\"]}" } } }
  page_requests:
    message:
      en: The pages' requests were not recorded, so the trace cannot show whether a paint waited for the server or a resource.
      zh: 没有记录页面的网络请求，无法得知绘制是否在等待服务器或某个资源。
    config: *chrome
  browser_events:
    message:
      en: The trace holds no browser events, so a page load cannot be measured.
      zh: Trace 中没有浏览器事件，无法测量页面加载。
    config: *chrome
  timed_slices:
    message:
      en: The trace holds no slices (for the package and time range, if you gave them), so time cannot be split by section.
      zh: Trace 中没有 slice（如已指定包名或时间范围，则指该范围内），无法按区段拆分耗时。
    config: *app
  app_threads:
    message:
      en: No app's main thread has slices (for the package, if you gave one), so the trace cannot show what blocked it.
      zh: 没有任何应用的主线程带有 slice（如已指定包名，则指该应用），无法得知它被什么阻塞。
    config: *app
  binder_calls:
    message:
      en: The trace holds no binder transactions (for the package and time range, if you gave them).
      zh: Trace 中没有 Binder 事务（如已指定包名或时间范围，则指该范围内）。
    config: *app
