description: Allocation profiles (heapprofd, pprof), by the function that allocated what was not freed.
scene: memory
requires: [allocations]

tables:
  callers:
    title: {en: Unreleased memory by caller, zh: 各调用者未释放的内存}
    limit: 15
    columns: {process: text, heap: text, function: text, unreleased: B, allocated: B}
  headline:
    title: {en: Profiled memory by process, zh: 各进程被剖析的内存}
    columns: {process: text, heap: text, unreleased: B, allocated: B}

rules:
  - table: callers
    when: unreleased
    limit: 3
    id: "{process}:{function}"
    cause: unreleased_memory
    symbols: [function]
    see: [headline]
    title:
      en: "{function} allocated {unreleased} bytes that were not seen freed"
      zh: "{function} 分配的 {unreleased} 字节未见释放"
    description:
      - en: "It allocated {allocated} bytes in all[ in {process}][, on the heap {heap}]."
        zh: "它[在 {process} 中]共分配 {allocated} 字节[（堆 {heap}）]。"
      - {en: "Unfreed memory may still be in use.[ {heap:frees}]", zh: "未释放的内存可能仍在使用。[{heap:frees}]"}

phrases:
  frees:
    com.android.art: {en: Java's frees are never recorded., zh: Java 堆的释放不会被记录。}
