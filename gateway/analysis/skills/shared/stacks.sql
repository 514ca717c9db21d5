-- name: symbols (id)
-- The best name that the trace has for each sampled function.
SELECT f.id,
  coalesce((SELECT coalesce(demangle(name), name) FROM stack_profile_symbol
        WHERE symbol_set_id = f.symbol_set_id AND name != ''),
           f.deobfuscated_name, demangle(f.name), nullif(nullif(f.name, ''), '[unknown]'),
           'unknown code in ' || nullif(nullif(m.name, ''), '[unknown]'), 'unknown code') AS name
FROM stack_profile_frame f LEFT JOIN stack_profile_mapping m ON m.id = f.mapping

-- name: calls (id)
SELECT c.id, c.parent_id, name FROM stack_profile_callsite c CROSS JOIN $symbols s ON s.id = frame_id
