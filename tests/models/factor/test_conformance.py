from broadsheet.conformance import Conformance


class TestSvdLda(Conformance):
    model = "svd-lda"
    settings = {"topics": 12, "sweeps": 30}
    brief = {"sweeps": 6, "epochs": 3}


class TestSvdArtm(TestSvdLda):
    model = "svd-artm"


class TestSvd(Conformance):
    model = "svd"
    reads_text = False
    # Most later candidates are new articles, of which it knows nothing.
    least_auc = {"impressions": 0.53, "clicks": 0, "votes": 0.53}


class TestSvdPlusPlus(TestSvd):
    model = "svd++"


class TestUserKnn(TestSvd):
    model = "user-knn"


class TestItemKnn(TestSvd):
    model = "item-knn"
