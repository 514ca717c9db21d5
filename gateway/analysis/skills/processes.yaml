description: The processes that a package name or pid means; if there are none, those that the trace has.
scene: general

tables:
  matches:
    title: {en: Matching processes, zh: 匹配的进程}
    limit: 50
    columns: {process: text, upid: id, pid: id, utid: id}
  absent:
    title: {en: The package that was asked for, zh: 所查询的包名}
    columns: {package: text, process: text, second: text, third: text, fourth: text, fifth: text}
  present:
    title: {en: Processes in the trace, zh: Trace 中的进程}
    limit: 30
    columns: {process: text, traced_threads: number}

rules:
  - table: absent
    when: package
    id: "absent:{package}"
    cause: package_not_found
    severity: warning
    see: [present]
    title: {en: "{package} is not in this trace", zh: "该 Trace 中没有 {package}"}
    description:
      - en: "Its processes include {process}[, {second}][, {third}][, {fourth}][, {fifth}]."
        zh: "其中的进程包括 {process}[、{second}][、{third}][、{fourth}][、{fifth}]。"
    advice:
      - en: Name one of those, give a pid, or record again while the app runs.
        zh: 请改用其中一个名称或 pid，或在应用运行时重新录制。
