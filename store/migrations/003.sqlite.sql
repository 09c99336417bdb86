INSERT INTO passage_words (passage_words) VALUES ('delete-all');
DELETE FROM passages;
