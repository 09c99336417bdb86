TRUNCATE passage_words, passages;
-- Each search reads the whole list of pending words, and a user's message makes one search for each of its words.
ALTER INDEX passages_by_word SET (gin_pending_list_limit = 256);
