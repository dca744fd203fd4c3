"""Other libraries' weekly topics, as lists of words, and one NPMI measure for them and for topictide's."""

import warnings
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import polars as pl

from topictide.core.config.run_options import FitOptions
from topictide.core.runtime.hashing import hash_strings
from topictide.core.runtime.ragged import RaggedArray
from topictide.core.text.tokens import tokenise_texts
from topictide.core.topics.coherence import COHERENCE_WORD_COUNT, CoherenceAccumulator
from topictide.core.topics.description import rank_words
from topictide.core.topics.nmf.kernels import CsrMatrix
from topictide.core.topics.training_sample import Lexicon, PostBatch, build_training_sample

TOPIC_COUNT = 25
Topics = list[list[str]]


class WeeklyCorpus:
    """One week's posts, tokenised by topictide, so that the results do not depend on each library's tokeniser."""

    def __init__(self, texts: pl.Series) -> None:
        self.texts = texts
        self._tokens = tokenise_texts(texts)
        self._words = RaggedArray(self._tokens.offsets, self._tokens.token_ids)

    @cached_property
    def _training_sample(self):
        chunks = [[PostBatch(hash_strings(self.texts), self._words)]]
        return build_training_sample(
            chunks, len(self.texts), Lexicon(self._tokens.words), FitOptions(plain=True), day=0
        )

    @property
    def matrix(self):
        from scipy.sparse import csr_matrix

        rows = self._training_sample.posts
        return csr_matrix(
            (rows.values, rows.columns, rows.offsets),
            (rows.row_count, len(self._training_sample.vocabulary)),
            copy=True,
        )

    def get_top_words(self, components: np.ndarray) -> Topics:
        return [self._training_sample.vocabulary.spellings.gather(top).to_list() for top in rank_words(components, 10)]

    @cached_property
    def documents(self) -> list[list[str]]:
        """Each post's words that are in the week's vocabulary."""
        spellings = self._tokens.words.to_list()
        columns = self._training_sample.vocabulary.columns
        posts = np.split(self._tokens.token_ids >> 1, self._tokens.offsets[1:-1])
        return [[spellings[word] for word in post[columns[post] >= 0].tolist()] for post in posts]

    def compute_npmi(self, topics: Topics) -> float:
        """Return the mean NPMI of the topics' first ten words in this week's posts. Phrases are split into words."""
        index_by_word = {word: index for index, word in enumerate(self._tokens.words.to_list())}
        top_word_indices = []
        for topic in topics:
            words = dict.fromkeys(word.lstrip("#") for phrase in topic for word in phrase.split("_"))
            # A word that is absent from the week gets a new index, and so co-occurs with no other.
            top_word_indices.append(
                np.array(
                    [index_by_word.setdefault(word, len(index_by_word)) for word in words][:COHERENCE_WORD_COUNT],
                    np.intp,
                )
            )
        posts = np.repeat(np.arange(len(self.texts)), np.diff(self._tokens.offsets))
        pairs = np.unique(posts << 32 | self._tokens.token_ids >> 1)
        offsets = np.searchsorted(pairs >> 32, np.arange(len(self.texts) + 1))
        coherence = CoherenceAccumulator(top_word_indices, len(index_by_word))
        coherence.add_posts(CsrMatrix(offsets, (pairs & 2**32 - 1).astype(np.int32), np.ones(len(pairs), np.float32)))
        return float(np.mean([npmi for npmi, _ in coherence.compute_scores() if npmi is not None]))


def _fit_scikit_nmf(week: WeeklyCorpus, seed: int) -> Topics:
    from sklearn.decomposition import NMF

    with warnings.catch_warnings(action="ignore"):
        return week.get_top_words(NMF(TOPIC_COUNT, random_state=seed).fit(week.matrix).components_)


def _fit_gensim_nmf(week: WeeklyCorpus, seed: int) -> Topics:
    from gensim.models.nmf import Nmf

    matrix = week.matrix
    matrix.sort_indices()
    names = {word: str(word) for word in range(matrix.shape[1])}
    return week.get_top_words(Nmf(matrix.T, TOPIC_COUNT, names, random_state=seed).get_topics())


def _fit_tomotopy_lda(week: WeeklyCorpus, seed: int) -> Topics:
    import tomotopy

    model = tomotopy.LDAModel(k=TOPIC_COUNT, seed=seed)
    for words in filter(None, week.documents):
        model.add_doc(words)
    model.train(200, workers=1)
    return [[word for word, _ in model.get_topic_words(topic)] for topic in range(TOPIC_COUNT)]


def _fit_scikit_lda(week: WeeklyCorpus, seed: int) -> Topics:
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(analyzer=list)
    counts = vectorizer.fit_transform(week.documents)
    components = LatentDirichletAllocation(TOPIC_COUNT, random_state=seed).fit(counts).components_
    return [vectorizer.get_feature_names_out()[top].tolist() for top in rank_words(components, 10)]


def _fit_bertopic(weeks: list[WeeklyCorpus], seed: int) -> list[Topics]:
    """Use its defaults, reduced to 25 topics. For speed, the encoder runs in bfloat16 on the first 64 tokens."""
    import torch
    from bertopic import BERTopic
    from sentence_transformers import SentenceTransformer
    from sklearn.feature_extraction.text import CountVectorizer

    texts = pl.concat(week.texts for week in weeks)
    is_chinese = texts.str.contains(r"[\u3400-\u9fff]").mean() > 0.5
    name = "paraphrase-multilingual-MiniLM-L12-v2" if is_chinese else "all-MiniLM-L6-v2"
    encoder = SentenceTransformer(f"sentence-transformers/{name}", model_kwargs={"attn_implementation": "eager"})
    encoder.to(torch.bfloat16).max_seq_length = 64
    np.random.seed(seed)
    embeddings = encoder.encode(texts.to_list(), convert_to_tensor=True).float().numpy()
    documents = [" ".join(words) for week in weeks for words in week.documents]
    # Its English setting would strip every character but ASCII.
    model = BERTopic("multilingual", nr_topics=TOPIC_COUNT + 1, vectorizer_model=CountVectorizer(analyzer=str.split))
    model.fit(documents, embeddings)
    times = np.repeat(np.arange(len(weeks)), [len(week.texts) for week in weeks]).tolist()
    # Its table over time lists five words, so record the ten on which the other libraries are evaluated.
    weekly_words = []
    extract_words = model._extract_words_per_topic

    def extract_and_record_words(*args, **kwargs):
        weekly_words.append(extract_words(*args, **kwargs))
        return weekly_words[-1]

    model._extract_words_per_topic = extract_and_record_words
    model.topics_over_time(documents, times)
    return [
        [[word for word, _ in words if word] for topic, words in week.items() if topic >= 0] for week in weekly_words
    ]


def _fit_weeks_separately(
    fit: Callable[[WeeklyCorpus, int], Topics], weeks: list[WeeklyCorpus], seed: int
) -> list[Topics]:
    return [fit(week, seed) for week in weeks]


PEERS: dict[str, Callable[[list[WeeklyCorpus], int], list[Topics]]] = {
    "scikit-learn NMF, each week alone": partial(_fit_weeks_separately, _fit_scikit_nmf),
    "gensim Nmf": partial(_fit_weeks_separately, _fit_gensim_nmf),
    "tomotopy LDA": partial(_fit_weeks_separately, _fit_tomotopy_lda),
    "scikit-learn LDA": partial(_fit_weeks_separately, _fit_scikit_lda),
    "BERTopic over time": _fit_bertopic,
}
