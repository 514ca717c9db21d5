import json

from tests.analysis.test_library import STRATEGY, write
from tests.harness import environment, smp


def test_validate_checks_the_configured_folder_and_names_a_mistake(tmp_path):
    env = environment(tmp_path, {"SMARTPERFETTO_SKILLS_DIR": str(write(tmp_path)[0])})
    assert json.loads(smp("validate", "--format", "json", env=env).stdout)["strategies"]["sections"]
    write(tmp_path, STRATEGY, "[slow_sections]", "[absent]")
    refused = smp("validate", tmp_path, env=environment(tmp_path))
    assert refused.returncode == 2 and "sections.md, line 4: there is no skill `absent`" in refused.stderr
