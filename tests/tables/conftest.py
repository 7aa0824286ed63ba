from tests.formats.conftest import save as save
