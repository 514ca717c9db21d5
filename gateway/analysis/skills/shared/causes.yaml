# The words for the causes that blame.sql finds.
phrases:
  cause_name:
    sleep: {en: "A sleep[ in {site}]", zh: "[{site} 中的]休眠（sleep）"}
    unknown_wait: {en: "A sleep or wait[ in {site}]", zh: "[{site} 中的]休眠或等待"}
    lock: {en: "Waiting for a lock[ held by {peer_thread}]", zh: "等待[ {peer_thread} 持有的]锁"}
    deadlock: {en: "A deadlock[ with {peer_thread}]", zh: "[与 {peer_thread} 的]死锁"}
    binder: {en: "Waiting on binder calls", zh: "等待 Binder 调用"}
    thread_wait: {en: "Waiting for the thread {peer_thread}", zh: "等待线程 {peer_thread} "}
    io: {en: "Blocking I/O[, most of all in {site},]", zh: "阻塞式 I/O[（主要在 {site}）]"}
    kernel_wait: {en: "Uninterruptible waiting in the kernel", zh: "内核中的不可中断等待"}
    gc: {en: "Waiting for garbage collection (GC)", zh: "等待垃圾回收（GC）"}
    memory_pressure: {en: "Reclaiming memory under memory pressure", zh: "内存紧张时的直接回收"}
    cpu_starvation: {en: "Waiting for a CPU (starvation)", zh: "等待 CPU（调度饥饿）"}
    slow_core: {en: "Running on the small, slow cores", zh: "在小核上运行"}
    low_frequency: {en: "Running at a low CPU frequency", zh: "以低 CPU 频率运行"}
    cpu_work: {en: "CPU work[, most of all in {site},]", zh: "CPU 计算[（主要在 {site}）]"}
    long_section: {en: "Traced sections[, most of all {site},]", zh: "已埋点的区段[（主要是 {site}）]"}
    class_loading: {en: "Class loading and verification", zh: "类加载与校验"}
    jit: {en: "JIT compilation", zh: "JIT 编译"}
    inflate: {en: "Layout inflation", zh: "布局加载（inflate）"}
    image_decode: {en: "Image decoding", zh: "图片解码"}
    compose: {en: "Compose recomposition", zh: "Compose 重组"}
    layout: {en: "Measure and layout", zh: "测量与布局"}
    shader: {en: "Shader compilation", zh: "着色器编译"}
    render_thread: {en: "RenderThread", zh: "RenderThread "}
    gpu: {en: "Waiting for the GPU or a free buffer", zh: "等待 GPU 或空闲缓冲区"}
    high_refresh_rate: {en: "Work too long for the high refresh rate", zh: "超出高刷新率预算的工作"}
    idle: {en: "Idle time, waiting for the next message,", zh: "空闲等待消息"}
    process_start: {en: "The system's work before the process began", zh: "进程创建前的系统工作"}
    untraced: {en: "Time that the trace does not explain", zh: "Trace 无法解释的部分"}

  cause_detail:
    sleep:
      en: >-
        [The slice is {section}. ]The thread was asleep, not busy, and no other thread was found working for it:
        a timer, a device or the network ended the wait.
      zh: "[对应的 slice 是 {section}。]线程处于休眠而非忙碌，也没有找到为它工作的其他线程：等待由定时器、设备或网络结束。"
    unknown_wait:
      en: The thread was asleep, not busy. Without wakeup events, the trace cannot show what it waited for.
      zh: 线程处于休眠而非忙碌。没有唤醒事件，无法得知它在等待什么。
    binder:
      en: "[Calls: {sections}. ][The largest part went to {peer_process}. ][It was called from {site}. ][{end_state:chain_end}]"
      zh: "[共 {sections} 次调用。][最大的一部分由 {peer_process} 处理。][调用位置是 {site}。][{end_state:chain_end}]"
    lock:
      en: "[The thread was blocked in {site}. ][The owner took the lock in {owner_method}. ][{end_state:chain_end}]"
      zh: "[线程阻塞在 {site}。][持有者在 {owner_method} 中加锁。][{end_state:chain_end}]"
    deadlock:
      en: "[The thread was blocked in {site}. ]The wait led to the thread {end_thread} of {end_process}, which was itself waiting for a thread earlier in the chain."
      zh: "[线程阻塞在 {site}。]等待指向 {end_process} 的线程 {end_thread}，而它又在等待链上更靠前的线程。"
    cpu_starvation:
      en: "The thread, or one that it waited for, was ready to run but had no core.[ {end_state:chain_end}][ The process that used the cores most was {hog}.]"
      zh: "该线程或它所等待的线程已就绪，但没有分到 CPU。[{end_state:chain_end}][占用 CPU 最多的进程是 {hog}。]"
    io: &kernel
      en: "The thread was in uninterruptible sleep[, in the kernel's {blocked_function}].[ The largest part, {part_ms} ms, was in {site}.]"
      zh: "线程处于不可中断睡眠[，阻塞在内核函数 {blocked_function}]。[其中最大的一部分（{part_ms} ms）在 {site}。]"
    kernel_wait: *kernel
    long_section:
      en: "[The largest part, {part_ms} ms, was in {site}. ]Without scheduling data, it is unknown whether the thread ran or waited."
      zh: "[其中最大的一部分（{part_ms} ms）在 {site}。]没有调度数据，无法判断线程是在运行还是在等待。"
    untraced: {en: "No slice or thread state covers it.", zh: "这段时间没有任何 slice 或线程状态。"}
    thread_wait: &other
      en: "[The wait was in {site}. ][{end_state:chain_end}][ {doubt:doubt}]"
      zh: "[等待发生在 {site}。][{end_state:chain_end}][{doubt:doubt}]"
    idle: *other
    gc: *other
    "*":
      en: "[The largest part, {part_ms} ms, was in {site}.][ {end_state:chain_end}]"
      zh: "[其中最大的一部分（{part_ms} ms）在 {site}。][{end_state:chain_end}]"
  doubt:
    waker:
      en: The trace does not flag interrupts, so that thread may only have been on the core when a timer fired.
      zh: Trace 没有标记中断，因此该线程也可能只是在定时器触发时恰好占用该核心。
  chain_end:
    "*":
      en: "For {part_ms} ms the wait led to the thread {end_thread} of {end_process}, which was {end_state:states}[ in {end_slice}]."
      zh: "其中 {part_ms} ms 的等待最终指向 {end_process} 的线程 {end_thread}，它[在 {end_slice} 中]{end_state:states}。"
  states:
    running: {en: running, zh: 运行}
    runnable: {en: waiting for a CPU, zh: 等待 CPU}
    sleeping: {en: asleep, zh: 休眠}
    io: {en: blocked on I/O, zh: 阻塞于 I/O}
    kernel: {en: blocked in the kernel, zh: 阻塞于内核}
    unknown: {en: in a state that was not recorded, zh: 的状态未被记录}
  state_split:
    "*":
      en: >-
        The main thread ran for {running_ms} ms, slept for {sleeping_ms} ms, waited {runnable_ms} ms for a CPU and
        was blocked in the kernel for {blocked_ms} ms.
      zh: "主线程运行 {running_ms} ms，休眠 {sleeping_ms} ms，等待 CPU {runnable_ms} ms，阻塞于内核 {blocked_ms} ms。"

  cause_advice:
    sleep:
      en: "Remove the sleep or blocking call[ in {site}], or post a delayed message instead. Faster code will not help: the thread is not running."
      zh: "去掉[ {site} 中的]休眠或阻塞调用，或改用延迟消息。线程并未运行，优化代码不会有帮助。"
    unknown_wait:
      en: "Look for a sleep or a blocking call[ in {site}], or record again with wakeup events."
      zh: "请查找[ {site} 中的]休眠或阻塞调用，或带上唤醒事件重新录制。"
    lock:
      en: "Do less while holding the lock[ in {owner_method}], or let this thread read a copy without it.[ {end_state:end_advice}]"
      zh: "缩短[ {owner_method} 中]持锁的范围，或让本线程无锁读取副本。[{end_state:end_advice}]"
    deadlock:
      en: Take the locks in one order everywhere, and make no blocking call while holding one.
      zh: 在所有位置按同一顺序加锁，并且不要在持锁时发起阻塞调用。
    binder:
      en: "Cache the call's result, defer it, or make it from a background thread.[ {end_state:end_advice}]"
      zh: "缓存调用结果、推迟调用，或改在后台线程调用。[{end_state:end_advice}]"
    thread_wait:
      en: "Start that work earlier, or take its result by callback instead of blocking on it.[ {end_state:end_advice}]"
      zh: "提前启动该任务，或用回调获取结果，而不是阻塞等待。[{end_state:end_advice}]"
    io:
      en: Read and write on a background thread, and read less before drawing. StrictMode shows the call sites.
      zh: 在后台线程读写，并减少绘制前的读取量。可用 StrictMode 找到调用位置。
    kernel_wait:
      en: Look for memory pressure (reclaim, page faults), a frozen process, or other threads that map memory at the same time.
      zh: 检查内存压力（回收、缺页）、进程冻结，或同时在映射内存的其他线程。
    gc:
      en: Allocate less on this path and reuse large buffers. A Java allocation profile shows who allocates.
      zh: 减少该路径上的内存分配并复用大缓冲区。可用 Java 分配剖析找出分配者。
    memory_pressure:
      en: The device was short of free memory. Allocate less here, and look at which processes are largest.
      zh: 设备的空闲内存不足。请减少此处的分配，并查看哪些进程占用最多。
    cpu_starvation:
      en: "Delay or lower the priority of the competing work[ in {hog}], and check this thread's priority and cpuset."
      zh: "推迟[ {hog} 中的]竞争任务或降低其优先级，并检查本线程的优先级和 cpuset。"
    slow_core:
      en: Check the thread's cpuset and affinity, battery saver and thermal state, then measure again before changing code.
      zh: 先检查线程的 cpuset 与亲和性、省电模式和温控状态，重新测量后再改代码。
    low_frequency:
      en: Check for thermal throttling and battery saver. Performance hints (ADPF) raise the frequency sooner.
      zh: 检查温控降频和省电模式。性能提示（ADPF）可以更快地提频。
    cpu_work:
      en: "Defer the work[ in {site}] or move it to a background thread. CPU samples or finer trace sections show which functions cost most."
      zh: "推迟[ {site} 中的]工作或将其移到后台线程。CPU 采样或更细的埋点可以找出最耗时的函数。"
    long_section: &record
      en: Record again with scheduling data and the app's own sections.
      zh: 请带上调度数据和应用自身的埋点重新录制。
    untraced: *record
    class_loading: &profile
      en: Ship a Baseline Profile, and initialise libraries when they are first used.
      zh: 提供 Baseline Profile，并在首次使用时才初始化各个库。
    jit: *profile
    inflate:
      en: Flatten the layout, defer hidden parts with ViewStub, and reuse views.
      zh: 减少布局层级，用 ViewStub 延迟加载不可见部分，并复用 View。
    image_decode:
      en: Decode images on a background thread, at the size they are shown.
      zh: 在后台线程按显示尺寸解码图片。
    compose:
      en: Recompose less (stable parameters, keys in lazy lists, deferred state reads), and measure a release build with a Baseline Profile.
      zh: 减少重组（稳定的参数、懒列表的 key、延迟读取状态），并用带 Baseline Profile 的 release 包测量。
    layout:
      en: Avoid nested and repeated measuring, and keep list items cheap to bind.
      zh: 避免嵌套和重复测量，并降低列表项的绑定开销。
    shader:
      en: Draw the effect once beforehand to warm the shader cache, or simplify it.
      zh: 提前绘制一次该效果以预热着色器缓存，或简化效果。
    render_thread:
      en: "Draw less: fewer layers, paths and large bitmap uploads. Changing the UI thread's code will not help."
      zh: 减少绘制量：更少的图层、路径和大图上传。修改 UI 线程的代码不会有帮助。
    gpu:
      en: Reduce overdraw, blur and off-screen layers, and check that SurfaceFlinger releases buffers on time.
      zh: 减少过度绘制、模糊和离屏图层，并确认 SurfaceFlinger 按时释放缓冲区。
    high_refresh_rate:
      en: "These frames would be on time at the standard refresh rate. Trim the work in each frame[, starting with {site}], or ask for a lower frame rate."
      zh: "这些帧在标准刷新率下不会超时。请减少每帧的工作量[（从 {site} 开始）]，或申请更低的帧率。"
    idle:
      en: This thread had nothing to do, so its code is not the cause. Look at the threads in its wait chain.
      zh: 本线程当时无事可做，原因不在它的代码。请查看等待链上的线程。
    process_start:
      en: This time is not spent in the app's code. Look at system_server and the previous app in the same interval.
      zh: 这段时间不在应用代码中。请查看同一时段的 system_server 和上一个应用。
  end_advice:
    running: {en: "The work that was waited for is {end_slice} in {end_process}: make that shorter.", zh: "被等待的工作是 {end_process} 中的 {end_slice}，请缩短它。"}
    runnable: {en: "The thread {end_thread} lacked a CPU: raise its priority.", zh: "线程 {end_thread} 分不到 CPU，请提高其优先级。"}
    io: {en: "The thread {end_thread} did I/O while it was waited for: move that I/O out of the way.", zh: "线程 {end_thread} 在被等待期间执行 I/O，请把 I/O 移出这条路径。"}
