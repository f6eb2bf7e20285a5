from jevtime.model.arms import ServerArm
from jevtime.model.secrets import Masker, find_secrets


def test_secrets_are_found_by_the_name_that_they_stand_under():
    start = ["serve", "--key-env", "MY_KEY", "--port", "8", "--api-key", "k-1", "--hf-token=k-2", "A_KEY='k-3' run"]
    arm = ServerArm(
        url="http://a/?key=k-4&v=1", start=start, headers={"Authorization": "Bearer k-5", "X-Title": "mine"}
    )
    assert set(find_secrets([arm], {})) == {f"k-{number}" for number in range(1, 6)}


def test_escaped_forms_are_masked():
    assert Masker(["ab/c+d"])(r"ab/c+d ab\/c\u002Bd ab%2fc%2Bd ab&#x2F;c+d") == " ".join(["[masked]"] * 4)
