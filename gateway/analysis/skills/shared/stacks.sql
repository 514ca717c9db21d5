-- name: calls (id)
-- Each call site of a sampled stack, by the best name that the trace has for its function.
SELECT c.id, c.parent_id,
  coalesce((SELECT coalesce(demangle(name), name) FROM stack_profile_symbol WHERE symbol_set_id = f.symbol_set_id AND name != ''),
           f.deobfuscated_name, demangle(f.name), nullif(f.name, ''), 'unknown code in ' || nullif(m.name, ''), 'unknown code') AS name
FROM stack_profile_callsite c JOIN stack_profile_frame f ON f.id = frame_id LEFT JOIN stack_profile_mapping m ON m.id = f.mapping
