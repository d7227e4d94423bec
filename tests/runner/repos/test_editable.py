import sys
import venv

import pytest

from postbell.runner.runtimes.editable import import_roots

PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)


def test_a_check_imports_the_work_and_not_the_checkout_that_is_installed_as_editable(shop):
    (shop.folder / "src").mkdir()
    shop.commit({"src/till.py": "RIGHT = True\n", ".gitignore": ".venv\n"})
    venv.create(environment := shop.folder / ".venv", symlinks=True)
    (environment / PACKAGES / "_till.pth").write_text(f"{shop.folder}/src\n")
    shop.checker(f"{environment}/bin/python -B -c 'import till; assert till.RIGHT'")
    shop.team.start()
    shop.finish(task := shop.send("echo 'RIGHT = False' > src/till.py", "echo 'RIGHT = 1' > src/till.py"))
    assert ["AssertionError" in reason for reason in shop.sent_back(task)] == [True]
    assert (shop.folder / "src/till.py").read_text() == "RIGHT = 1\n"


@pytest.mark.parametrize(
    ("file", "text", "roots"),
    [
        ("till.pth", "# note\nimport os\n{shop}/lib\n/elsewhere/src\n{shop}ping\n", ["lib"]),
        ("easy-install.pth", "{shop}\n", ["."]),
        ("__editable___till_1_finder.py", "MAPPING: dict[str, str] = {{'till': '{shop}/code/till'}}\n", ["code"]),
        ("other.pth", "/elsewhere\n", []),
    ],
)
@pytest.mark.parametrize("named_by", ["PATH", "program"])
def test_each_kind_of_editable_install_is_found(tmp_path, file, text, roots, named_by):
    shop, environment = tmp_path / "my shop", tmp_path / "env"
    (environment / PACKAGES).mkdir(parents=True)
    (environment / PACKAGES / file).write_text(text.format(shop=shop))
    argv, path = (["make"], f"{environment}/bin") if named_by == "PATH" else ([f"{environment}/bin/pytest"], "")
    assert [str(root) for root in import_roots(shop, argv, path)] == roots
