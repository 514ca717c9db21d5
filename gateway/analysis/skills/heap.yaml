description: A Java heap dump's leaked activities and services, with the path from a root, and what retains the most.
scene: memory
requires: [heap_dump]

tables:
  leaks:
    title: {en: Destroyed components that are still held, zh: 已销毁但仍被持有的组件}
    columns: {
      class: text, holder: text, held_by: text, root_type: text, instances: number, destroyed: number, live: number,
      retained: B, own_field: text, path: text}
  summary:
    title: {en: The heap dump, zh: 堆转储概况}
    columns: {process: text, objects: number, reachable: B, top_class: text, top_retained: B}
  dominators:
    title: {en: Classes by retained size, zh: 按保留大小排序的类}
    limit: 10
    columns: {class: text, objects: number, retained: B}
  headline:
    title: {en: Heap size, zh: 堆大小}
    columns: {process: text, objects: number, reachable: B, native: B}

rules:
  - table: leaks
    limit: 5
    id: "leak:{class}:{holder}"
    cause: leak
    severity: high
    symbols: [own_field, class]
    title:
      en: "{held_by:holder} leaks {destroyed} destroyed {class}"
      zh: "{held_by:holder}泄漏了 {destroyed} 个已销毁的 {class}"
    description:
      - en: "It holds {instances} in all: {destroyed} destroyed, and {live} still live and so no leak yet."
        zh: "它共持有 {instances} 个实例：{destroyed} 个已销毁，{live} 个仍然存活，尚不算泄漏。"
      - {en: "The destroyed ones retain {retained} bytes.", zh: "已销毁的实例保留了 {retained} 字节。"}
      - {en: "The path is {path}.", zh: "引用链是 {path}。"}
    advice:
      - en: "Clear the reference[ in {own_field}] when the component is destroyed, or hold it weakly."
        zh: "在组件销毁时清除[ {own_field} 中的]引用，或改用弱引用。"
  - table: summary
    id: heap
    cause: heap
    symbols: [top_class]
    see: [dominators]
    title:
      en: "The heap[ of {process}] has {objects} reachable objects, {reachable} bytes in all"
      zh: "[{process} 的]堆中有 {objects} 个可达对象，共 {reachable} 字节"
    description:
      - {en: "{top_class} retains the most, {top_retained} bytes.", zh: "{top_class} 保留的内存最多，为 {top_retained} 字节。"}
      - {en: "One dump shows what holds an object, not that memory grows.", zh: 单份转储只能说明对象被谁持有，不能说明内存在增长。}

phrases:
  holder:
    static: {en: "The static field {holder}", zh: "静态字段 {holder} "}
    root: {en: "A GC root[ of type {root_type}][, through {holder},]", zh: "GC Root[（{root_type}）][经由 {holder} ]"}
